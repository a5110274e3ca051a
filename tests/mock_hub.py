"""A stand-in for the Hub, with as much of its API as a push and a load use."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

TOKEN = "hf_stand_in"


class Repository:
    def __init__(self, private):
        self.private = private
        self.commits = {}
        self.head = None

    def files(self, revision="main"):
        return self.commits.get(self.head if revision == "main" else revision)


def hub_handler(repositories):
    large_files = {}

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def reply(self, body, status=200, **headers):
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content_Length": len(content), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

        def route(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = unquote(urlsplit(self.path).path)
            if path.startswith("/large/"):
                large_files[path[7:]] = self.body
                return self.reply({})
            if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                return self.reply({"error": "Invalid credentials"}, 401, X_Error_Code="RepoNotFound")
            if path == "/api/validate-yaml":
                return self.reply({})
            if path == "/api/repos/create":
                return self.create(json.loads(self.body))
            match = re.fullmatch(r"(?:/api/models)?/([\w-]+/[\w-]+)(?:\.git)?/?([^/]*)/?([^/]*)/?(.*)", path)
            if not match or match[1] not in repositories:
                return self.reply({"error": "Not found"}, 404, X_Error_Code="RepoNotFound")
            name, action, revision, rest = match.groups()
            return getattr(self, action or "revision")(name, repositories[name], revision or "main", rest)

        do_GET = do_HEAD = do_POST = do_PUT = route

        def create(self, request):
            name = f"{request['organization']}/{request['name']}"
            repositories.setdefault(name, Repository(request.get("private") or request.get("visibility") == "private"))
            self.reply({"url": f"http://{self.headers['Host']}/{name}"})

        def revision(self, name, repository, revision, rest):
            siblings = [{"rfilename": path} for path in repository.files(revision) or {}]
            sha = repository.head if revision == "main" else revision
            self.reply({"id": name, "private": repository.private, "sha": sha, "siblings": siblings})

        def tree(self, name, repository, revision, rest):
            files = repository.files(revision).items()
            self.reply(
                [{"type": "file", "path": p, "size": len(c), "oid": hashlib.sha1(c).hexdigest()} for p, c in files]
            )

        def preupload(self, name, repository, revision, rest):
            paths = [file["path"] for file in json.loads(self.body)["files"]]
            modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
            self.reply({"files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]})

        def info(self, name, repository, revision, rest):
            objects = json.loads(self.body)["objects"]
            for item in objects:
                item["actions"] = {"upload": {"href": f"http://{self.headers['Host']}/large/{item['oid']}"}}
            self.reply({"transfer": "basic", "objects": objects})

        def commit(self, name, repository, revision, rest):
            files = dict(repository.files() or {})
            for line in map(json.loads, self.body.splitlines()):
                value = line["value"]
                if line["key"] == "file":
                    files[value["path"]] = base64.b64decode(value["content"])
                elif line["key"] == "lfsFile":
                    files[value["path"]] = large_files[value["oid"]]
            repository.head = hashlib.sha1(self.body + name.encode()).hexdigest()
            repository.commits[repository.head] = files
            url = f"http://{self.headers['Host']}/{name}/commit/{repository.head}"
            self.reply({"commitOid": repository.head, "commitUrl": url})

        def resolve(self, name, repository, revision, path):
            commit = repository.head if revision == "main" else revision
            if (content := repository.files(revision).get(path)) is None:
                return self.reply({"error": "Entry not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
            return self.reply(content, X_Repo_Commit=commit, ETag=f'"{hashlib.sha1(content).hexdigest()}"')

    return Handler
