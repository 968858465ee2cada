"""`python -m modelassay`."""

from modelassay.cli import main

if __name__ == "__main__":
    main()
