"""The one `auth-provider` that kubectl still has. Its tokens are kept in the kubeconfig itself."""

import base64
import json
import ssl
import threading
import time
from urllib.parse import quote_plus, urlencode

import urllib3

from bootstrap.kube.errors import LoginFailed
from bootstrap.kube.kubeconfig import Entry, named, read_file
from bootstrap.kube.transport import basic, make_pool, proxy_for, trusting
from bootstrap.plan.manifests import to_yaml
from bootstrap.plan.names import Json

SPARE_SECONDS = 10
ONE_AT_A_TIME = threading.Lock()  # a refresh token may be good for one use only


def oidc_token(user: Entry) -> str:
    provider = user.child("auth-provider")
    if provider.get("name") != "oidc":
        raise user.error(
            f"the auth-provider {provider.get('name')!r} is not supported, nor is it by kubectl",
            "Use a credential plugin: gke-gcloud-auth-plugin for GKE, or kubelogin for AKS.",
        )
    config = provider.child("config")
    with ONE_AT_A_TIME:
        if not is_valid(config.get("id-token")):
            config.values.update(renewed(user))
        return str(config.get("id-token"))


def is_valid(token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return bool(claims["exp"] > time.time() + SPARE_SECONDS)
    except (ValueError, LookupError, TypeError):
        return False


def renewed(user: Entry) -> Json:
    """From the file as it is now, because kubectl may have renewed the tokens meanwhile."""
    file = read_file(user.file)
    saved = next((each for _, each in named(file, "user") if each.title == user.title), user)
    config = saved.child("auth-provider").child("config")
    if not is_valid(config.get("id-token")):
        config.values.update(refresh(config))
        target = user.file.resolve()
        draft = target.with_name(f"{target.name}.new")
        try:
            draft.touch(0o600)
            draft.write_text(to_yaml([file.values]))
            draft.replace(target)
        except OSError as error:
            raise user.error(f"its new token cannot be saved ({error.strerror})") from None
    return config.values


def refresh(config: Entry) -> Json:
    tls, issuer = trusting(config, "idp-certificate-authority"), config.get("idp-issuer-url")
    form = {"grant_type": "refresh_token", "refresh_token": config.get("refresh-token")}
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if config.get("client-secret"):
        client = (quote_plus(config.get(key)) for key in ("client-id", "client-secret"))
        headers["Authorization"] = basic(*client)
    else:
        form["client_id"] = config.get("client-id")
    try:
        if not form["refresh_token"]:
            raise ValueError("there is no refresh-token")
        endpoints = ask(tls, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        answer = ask(tls, endpoints["token_endpoint"], urlencode(form), headers)
        kept = answer.get("refresh_token") or form["refresh_token"]
        return {"id-token": answer["id_token"], "refresh-token": kept}
    except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError) as error:
        cause = f"its answer has no {error}" if isinstance(error, KeyError) else error
        raise LoginFailed(
            f"The OIDC token of {config.title} has expired, and {issuer} gave no new one: {cause}.",
            "Log in again, and check that `kubectl get pods` works.",
        ) from None


def ask(
    tls: ssl.SSLContext, url: str, body: str | None = None, headers: dict[str, str] | None = None
) -> Json:
    with make_pool(proxy_for(url), tls) as pool:
        method = "POST" if body else "GET"
        reply = pool.request(method, url, body=body, headers=headers, timeout=15, retries=False)
    if reply.status != 200:
        raise ValueError(f"HTTP {reply.status}")
    return dict(reply.json())
