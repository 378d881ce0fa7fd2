"""Downloads files from the Hugging Face Hub through its cache."""

from pathlib import Path

from reid_toolkit.errors import UserError

DEFAULT_FILE_NAME = "model.safetensors"


def download_from_hub(repository: str, file_name: str = DEFAULT_FILE_NAME) -> Path:
    """Returns a backbone's pretrained `file_name` from `repository`. A cached copy takes no network request."""
    return download_hub_uri(f"hf://{repository}/{file_name}", refresh=False, hint="set MODEL.PRETRAINED_FILE to it")


def download_hub_uri(uri: str, refresh: bool, hint: str = "pass the file") -> Path:
    """Returns the local copy of the file at `uri`, which is hf://[TYPE/]OWNER/REPOSITORY[@REVISION][/FILE].

    With `refresh`, a cached copy is updated if the Hub is reachable and has a newer one. `hint` ends the message of
    a failure, and says how to supply the file instead.
    """
    import huggingface_hub as hub  # slow to import

    url = uri
    try:
        location = hub.parse_hf_uri(uri)
        file = location.path_in_repo or DEFAULT_FILE_NAME
        url = hub.hf_hub_url(location.id, file, repo_type=location.type, revision=location.revision)
        cached = hub.try_to_load_from_cache(location.id, file, repo_type=location.type, revision=location.revision)
        if not isinstance(cached, str):
            # Raises the cause of a failure at once, where hf_hub_download would first retry for over 20 s.
            hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        elif not refresh:
            return Path(cached)
        return Path(hub.hf_hub_download(location.id, file, repo_type=location.type, revision=location.revision))
    except Exception as error:  # the Hub's client raises the errors of whichever HTTP library it uses
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise UserError(f"Cannot download {url}: {reason}. Download it elsewhere, and {hint}.") from error
