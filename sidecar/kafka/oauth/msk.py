"""Amazon MSK's IAM access control. The token is a request that AWS's own library signs with this process's role."""

import os
from dataclasses import dataclass

from sidecar.errors import SidecarError
from sidecar.kafka.oauth.tokens import Token


@dataclass(frozen=True)
class MskIam:
    region: str

    def fetch(self) -> Token:
        try:
            from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        except ModuleNotFoundError:
            raise SidecarError("kafka.aws_region needs AWS's signer: pip install 'provenance-sidecar[msk]'") from None
        # On EKS the session would be named after the time. MSK takes each name for another principal, and closes a
        # connection that renews its token under a new one.
        os.environ.setdefault("AWS_ROLE_SESSION_NAME", "provenance-sidecar")
        try:
            value, expires_at_ms = generate_auth_token(self.region)
        except AttributeError:  # The signer does not check that it found any.
            cause = "no AWS credentials were found"
        except Exception as error:  # Its text may quote what a credential process printed, so only codes are shown.
            code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code")
            cause = f"the AWS credentials could not be loaded ({code or type(error).__name__})"
        else:
            return Token(value, expires_at_ms / 1000)
        raise SidecarError(f"cannot sign an access token for Amazon MSK: {cause}")
