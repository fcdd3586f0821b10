"""Gemini's generateContent."""

from typing import Any, ClassVar
from urllib.parse import quote

from gateway.dialects.dialect import Dialect, ReplyReader
from gateway.dialects.document import Document
from gateway.dialects.gemini.reader import GeminiReader
from gateway.dialects.gemini.view import GeminiView
from gateway.dialects.view import RequestView

_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Dialect):
    name = "gemini"
    api = "gemini"
    operation = "generate_content"
    view: ClassVar[type[RequestView]] = GeminiView
    reader: ClassVar[type[ReplyReader]] = GeminiReader
    keep_alive = b"\n"  # Its SDK raises on a comment.

    def view_of(self, document: Document, client_path: str) -> RequestView:
        model, _, method = client_path.partition("/models/")[2].rpartition(":")
        return self.view(document, model, method == "streamGenerateContent")

    def upstream_path(self, request: RequestView, client_path: str) -> str:
        version, method = client_path.split("/")[1], client_path.rpartition(":")[2]
        return f"/{version}/models/{quote(request.model, safe='@')}:{method}"

    def error_body(self, status: int, code: str, message: str) -> dict[str, Any]:
        details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code, "domain": "tidegate"}]
        name = _STATUS_NAMES.get(status, "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name, "details": details}}


GEMINI = Gemini()
