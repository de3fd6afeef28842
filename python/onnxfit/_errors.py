from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._results import Report


class Error(Exception):
    """Bad input, which the message names. Also the base of onnxfit's other exceptions."""


class RefusedError(Error):
    """The model does not fit, for `fit` or `cut`. Nothing was written, and `report` says why."""

    def __init__(self, report: "Report") -> None:
        super().__init__(report)
        self.report = report


class DoesNotFitError(RefusedError):
    """Some nodes have no legal form on the target: see `report.obstacles`."""


class MismatchError(RefusedError):
    """The result differs from the original: see `report.verification`."""


class NotVerifiedWarning(UserWarning):
    """The result was written, or a pipeline opened, without having been compared with the original."""
