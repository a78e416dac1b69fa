"""An error of the questions about a cohort."""

from sidecar.errors import SidecarError


class NotApplicable(SidecarError):
    """The question cannot be asked of this cohort, but may be of another. Among several, this one is skipped."""
