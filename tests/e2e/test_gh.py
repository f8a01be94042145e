"""The real `gh`, through the github-api grant. LAB_GH names a folder with another build of it."""

import json
import os
from typing import Any

from probes.lab import Caller, Lab
from probes.lab.servers import Request, Server

KEY = {"GH_TOKEN": "dummy-github-key"}
BUILD = os.environ.get("LAB_GH")
GH = ("--ro", f"{BUILD}/gh:/usr/local/bin/gh") if BUILD else ()


def serve_api(lab: Lab, host: str, base: str = "") -> Server:
    def answer(request: Request) -> None:
        path, headers = request.path.removeprefix(base), {"content-type": "application/json"}
        body: Any = {"path": request.path, "length": len(request.body)}
        if path.endswith("/graphql"):
            body = {"data": {"repository": {"pullRequests": {
                "totalCount": 1, "pageInfo": {"hasNextPage": False},
                "nodes": [{"number": 7, "title": json.loads(request.body)["variables"]["repo"]}]}}}}
        elif path.startswith("/items"):
            page = int(path.partition("?page=")[2] or 1)
            body = [page]
            if page < 3:
                headers["link"] = f'<https://{host}{base}/items?page={page + 1}>; rel="next"'
        elif path == "/large":
            body = "x" * 3000000
        elif path == "/logs":
            request.reply("", 302, {"location": "https://files.example.org/signed"})
            return
        request.reply(json.dumps(body), headers=headers)
    return lab.serve_http(answer, host)


def test_rest_graphql_and_pages(lab: Lab, caller: Caller) -> None:
    api = serve_api(lab, "api.github.com")
    space = caller.create(*GH)
    caller.spacerun("grant", space.id, "github-api", env=KEY).ok()
    result = space.sh("""set -e
        gh api user --jq .path
        gh api --paginate items --jq '.[]'
        gh api large | wc -c
        head -c 2000000 /dev/zero | gh api upload --input - --jq .length
        gh pr list -R me/shop --json number,title --jq '.[].title'""")
    assert result.ok().stdout.split() == ["/user", "1", "2", "3", "3000002", "2000000", "shop"]
    assert {request.headers["authorization"] for request in api.requests} == {
        f"Bearer {KEY['GH_TOKEN']}"}
    assert "curl -L $GITHUB_API_URL" in space.exec("gh", "api", "logs").stderr
    assert not lab.web.requests()
    caller.spacerun("verify", space.id).ok()
    caller.spacerun("revoke", space.id, "github-api").ok()
    assert space.sh("echo $GH_CONFIG_DIR").ok().stdout == "\n"


def test_more_connections_than_the_socket_carries_wait(lab: Lab, user: Caller) -> None:
    serve_api(lab, "api.github.com")
    script = """curl -s --noproxy '*' --abstract-unix-socket spacerun-window -Z \
        --parallel-immediate -H 'Connection: close' 'http://api.github.com/[1-50]' |
        grep -o path | wc -l"""
    assert user.sh(script, "--grant", "github-api", env=KEY).ok().stdout == "50\n"


def test_each_request_goes_to_the_grant_that_allows_it(lab: Lab, user: Caller) -> None:
    api = serve_api(lab, "api.github.com")
    result = user.sh("""for path in a/x b/x c/x; do gh api repos/$path --silent; done
        gh api -X DELETE repos/b/x""", *GH, "--grant", "github-api,path=/repos/a", "--grant",
                     "github-api,id=b,path=/repos/b,methods=GET,env=B", env={**KEY, "B": "dummy-b"})
    assert [(request.path, request.headers["authorization"]) for request in api.requests] == [
        ("/repos/a/x", "Bearer dummy-github-key"), ("/repos/b/x", "Bearer dummy-b")]
    assert result.stderr.count("HTTP 403") == 2


def test_an_enterprise_server(lab: Lab, user: Caller) -> None:
    api = serve_api(lab, "ghe.example.org", "/api/v3")
    user.sh("gh api user && gh api graphql -f query=x -f repo=y", *GH, "--grant",
            "github-api,upstream=https://ghe.example.org/api/v3", "--grant",
            "github-api,id=graphql,upstream=https://ghe.example.org/api/graphql", env=KEY).ok()
    assert [request.path for request in api.requests] == ["/api/v3/user", "/api/graphql"]


def test_beside_the_git_grant_it_knows_the_remote_and_git_pushes(lab: Lab, user: Caller) -> None:
    serve_api(lab, "api.github.com")
    lab.web.add_repository("me/shop.git", {"file": "text"})
    script = """set -e; git clone -q https://git.example.org/me/shop; cd shop
        git push -q origin HEAD:refs/heads/new; git ls-remote origin new | wc -l
        for url in https://github.com/me/shop git@github.com:me/shop.git; do
            git remote set-url origin $url; gh pr list --json title --jq '.[].title'
        done"""
    result = user.sh(script, *GH, "--grant", "github-api", "--grant", "github,path=/me/shop.git",
                     "--grant", "github,id=lab,upstream=https://git.example.org,path=/me/shop.git",
                     env=KEY)
    assert result.ok().stdout.split() == ["1", "shop", "shop"]
    assert all(request["authorization"] for request in lab.web.requests())


def test_a_key_that_is_handed_over_leaves_gh_as_it_is(user: Caller) -> None:
    result = user.sh("echo $GH_CONFIG_DIR; grep -c spacerun /proc/net/unix", "--grant",
                     "github-api", "-e", "GH_TOKEN", env=KEY)
    assert result.stdout == "\n0\n"
