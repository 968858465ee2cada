"""The base class of every result that has an HTML report."""

from pathlib import Path

from modelassay.core.files import expand_user_path, write_report
from modelassay.core.frozen import JsonReport
from modelassay.reporting.rendering import wrap_in_iframe


class RenderableReport(JsonReport):
    """A result that prints as its verdict, shows its page in a notebook, and can be saved."""

    def to_html(self) -> str:
        """Return the report as one self-contained HTML page."""
        raise NotImplementedError

    def save(self, output_directory: str | Path) -> Path:
        """Write report.html, report.json and the auxiliary files.

        Args:
            output_directory: It is created if necessary, and an earlier report in it is replaced.

        Returns:
            The path of report.html.
        """
        output_directory = expand_user_path(output_directory)
        private_files = self._build_private_files(output_directory)
        files: dict[str, str | bytes | None] = {"report.html": self.to_html(), "report.json": self.to_json() + "\n"}
        files |= self._build_auxiliary_files() | private_files
        contents = {
            name: content.encode() if isinstance(content, str) else content
            for name, content in files.items()
            if content is not None
        }
        write_report(output_directory, contents, files, tuple(private_files))
        return output_directory / "report.html"

    def _build_auxiliary_files(self) -> dict[str, str | bytes | None]:
        """Return the auxiliary files' contents by name. None removes the file that an earlier report left."""
        return {}

    def _build_private_files(self, output_directory: Path) -> dict[str, bytes | None]:
        """Return, in the same form, the files that only their owner may read."""
        return {}

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.to_html())
