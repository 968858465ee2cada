# Save as .github/workflows/gate.yml. It expects train.py to write the model that modelassay.toml names,
# requirements.txt to install modelassay, and released/report.json to be the last approved audit.
name: Release gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install -r requirements.txt
      - run: python train.py
      - run: modelassay audit modelassay.toml --out report
      - run: modelassay gate report/report.json --against released/report.json --max membership.auc=0.65 --out gate
      - if: ${{ !cancelled() && hashFiles('gate/report.md') != '' }}
        run: cat gate/report.md >> "$GITHUB_STEP_SUMMARY"
      # Upload only the reports: record_risk.csv in the same directory identifies the exposed records.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: reports
          path: |
            report/report.*
            gate/
