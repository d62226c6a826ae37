"""A browser without the browser: it keeps a cookie, and sends the session's key as the script would."""

from fastapi.testclient import TestClient


class Visitor:
    def __init__(self, bench, token=None):
        self.http = TestClient(bench.http.app, headers={"Accept": "text/html"})
        self.key = ""
        if token:
            self.sign_in(token)

    def sign_in(self, token, **form):
        """Where it is sent next."""
        response = self.http.post("/ui/sign-in", data={"token": token} | form, follow_redirects=False)
        address, _, fragment = response.headers["location"].partition("#key=")
        self.key = fragment.partition(".")[2]
        return address

    def get(self, path, **params):
        return self.http.get(path, params=params or None)

    def act(self, path, /, **form):
        return self.http.post(path, data={"key": self.key} | form)

    @property
    def is_signed_in(self):
        return self.get("/ui/known-issues").url.path != "/ui/sign-in"
