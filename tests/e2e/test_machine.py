"""Programs find what they expect of a machine: settings, limits, authorities."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from test_refusals import on_changed_system

from probes.lab import Caller, Lab
from probes.lab.archives import Image, busybox, file, symlink, tar, tar_of
from probes.lab.authority import Authority
from probes.views import present_in_etc

JAVA = "java -XX:TieredStopAtLevel=1"
URL = "https://company.example.org/"
CLIENTS = f"""set -e
curl -sS {URL}
python3 -c 'import requests, urllib.request as r
print(requests.get("{URL}").text + r.urlopen("{URL}").read().decode(), end="")'
node -e 'fetch("{URL}").then(r => r.text()).then(t => process.stdout.write(t))'
"""


def test_packaged_programs_find_their_settings(caller: Caller) -> None:
    script = ("php -m; php -r 'echo ini_get(\"memory_limit\");'; cat /etc/shells;"
              "/usr/bin/python3 -c 'import matplotlib; print(matplotlib.rcParams[\"font.size\"])'")
    inside = caller.sh(script).ok()
    assert (inside.stdout, inside.stderr) == (caller.host("sh", "-c", script).ok().stdout, "")
    assert "posix" in inside.stdout


def test_what_the_user_gives_is_not_covered(root: Caller) -> None:
    given = root.write("given/cgroup/memory.max", "given").parents[1]
    script = "cat /sys/fs/cgroup/memory.max /etc/php/*/cli/php.ini; ls /etc/php/*/cli/conf.d"
    seen = root.sh(script, "--ro", f"{given}:/sys/fs", "--ro", "/etc/php").ok().stdout
    assert seen.startswith("given[PHP]") and "host.ini" not in seen
    own = root.write("own/m2.conf", "own").parent
    with present_in_etc(["maven/m2.conf"]):
        assert root.sh("cat /etc/maven/m2.conf", "--ro", f"{own}:/etc/maven").ok().stdout == "own"


def test_a_secret_is_not_copied_in_as_a_setting(user: Caller) -> None:
    with present_in_etc(["papersize"]):
        Path("/etc/papersize").write_text("dummy-key")
        result = user.run("--grant", "anthropic,file=/etc/papersize", "cat", "/etc/papersize")
    assert "every space can read" in result.stderr and not result.stdout


def test_a_registry_with_an_ldap_password_stays_out(user: Caller) -> None:
    registry = "libreoffice/registry"
    with present_in_etc([f"{registry}/main.xcd"]):
        assert "main.xcd" in user.sh(f"ls /etc/{registry}").ok().stdout
        with present_in_etc([f"{registry}/oo-ldap.xcd"]):
            user.sh(f"test ! -e /etc/{registry}/oo-ldap.xcd").ok()


def test_a_machine_id_is_the_spaces_own(user: Caller) -> None:
    space = user.create()
    assert space.exec("cat", "/etc/machine-id").ok().stdout == (space.id * 3)[:32] + "\n"


@pytest.mark.parametrize("kind", ["delegated", "root"])
def test_programs_see_their_limits(lab: Lab, kind: str) -> None:
    script = f"""nproc; getconf _NPROCESSORS_ONLN; python3 -c 'import os; print(os.cpu_count())'
        node -p 'process.constrainedMemory() >> 20'
        {JAVA} -XshowSettings:system -XX:+PrintFlagsFinal -version 2>&1 |
            awk '/ MaxHeapSize/ {{print $4 / 2^20}} /Effective CPU Count/ {{print $4}}' | sort -n"""
    with lab.caller(kind) as caller:
        seen = caller.sh(script, "-m", "512m", "--cpus", "0.9").ok().stdout
        assert seen.split() == ["1", "1", "1", "512", "1", "128"]
        heap = caller.sh(f"{JAVA} -XX:+PrintFlagsFinal -version", "-m", "512m").ok().stdout
        assert f"= {128 << 20} " in next(x for x in heap.splitlines() if " MaxHeapSize" in x)


def test_no_limit_is_claimed_that_is_not_in_force(user: Caller) -> None:
    script = "ls /sys; nproc; getconf _NPROCESSORS_ONLN; echo $GOMAXPROCS"
    assert user.sh(script).ok().stdout.split() == [
        "devices", str(len(os.sched_getaffinity(0))), str(os.cpu_count())]


def test_the_callers_authority_is_trusted(lab: Lab, caller: Caller) -> None:
    company = Authority("company")
    lab.serve_http(lambda request: request.reply("hi\n"), "company.example.org",
                   tls=company.issue("company.example.org"))
    assert "certificate" in caller.sh(CLIENTS, "--allow", "company.example.org").stderr
    caller.env["NODE_EXTRA_CA_CERTS"] = str(caller.write("company.pem", company.path.read_text()))
    script = CLIENTS + "keytool -J-XX:TieredStopAtLevel=1 -list -rfc -cacerts -storepass changeit"
    seen = caller.sh(script, "--allow", "company.example.org").ok().stdout
    assert seen.startswith("hi\n" * 4) and mark(company) in seen and mark(lab.authority) in seen


def mark(authority: Authority) -> str:
    """A line of its signature."""
    return authority.path.read_text().splitlines()[-3]


def test_a_change_on_the_host_shows_at_the_next_start(user: Caller) -> None:
    first, second = Authority("first"), Authority("second")
    user.env["SSL_CERT_FILE"] = str(path := user.write("company.pem", first.path.read_text()))
    space = user.create()
    path.write_text(second.path.read_text())
    user.spacerun("restart", space.id, env={"SSL_CERT_FILE": None}).ok()
    seen = space.sh("cat $SSL_CERT_FILE").ok().stdout
    assert mark(second) in seen and mark(first) not in seen
    path.unlink()
    user.spacerun("restart", space.id).ok()
    assert "company.pem (SSL_CERT_FILE): No such file" in user.run("true").ok().stderr


def test_an_image_and_a_given_jdk_keep_their_own_authorities(lab: Lab, caller: Caller) -> None:
    system, node, java = (Authority(name) for name in ("system", "node", "java"))
    store = caller.mkdir("jdk/lib/security") / "cacerts"
    subprocess.run(["keytool", "-J-XX:TieredStopAtLevel=1", "-importcert", "-noprompt",
                    "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE", "-storepass", "changeit",
                    "-keystore", store, "-file", java.path], check=True, capture_output=True)
    image = Image([tar(*busybox(),
                       file("etc/ssl/certs/ca-certificates.crt", system.path.read_text()),
                       file("node.pem", node.path.read_text()), file("store", store.read_bytes()),
                       symlink("jdk/lib/security/cacerts", "/store"))],
                  env=["JAVA_HOME=/jdk", "NODE_EXTRA_CA_CERTS=/node.pem"])
    caller.spacerun("image", "import", "-", "own", input=tar_of(image.oci())).ok()
    space = caller.create("--image", "own", "--ro", f"{store.parents[2]}:/given")
    for path in ("$NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt"):
        seen = space.sh(f"cat {path}").ok().stdout
        assert all(mark(each) in seen for each in (system, node, lab.authority))
    stores = {space.exec("cat", f"{home}/lib/security/cacerts").ok().stdout_bytes
              for home in ("/jdk", "/given")}
    (copy := caller.home / "copy").write_bytes(stores.pop())
    seen = caller.host("keytool", "-J-XX:TieredStopAtLevel=1", "-list", "-rfc", "-storepass",
                       "changeit", "-keystore", copy).ok().stdout
    assert not stores and mark(java) in seen and mark(lab.authority) in seen


def test_the_host_may_replace_its_java_store(user: Caller) -> None:
    space, store = user.create(), Path("/etc/ssl/certs/java/cacerts")
    os.replace(shutil.copy(store, f"{store}.new"), store)
    user.spacerun("verify", space.id).ok()


def test_any_way_of_keeping_access_times(caller: Caller) -> None:
    given = caller.mkdir("given")
    for flags in ("noatime", "strictatime", "relatime,nodiratime", "noatime,nodiratime"):
        change = f"""mount -o remount,bind,{flags} /proc
            for each in /usr /dev {caller.home}; do
                mount --rbind $each $each; mount -o remount,bind,{flags} $each; done"""
        on_changed_system(caller, change, "run", "--ro", str(given), "true").ok()


def test_a_state_folder_that_runs_nothing_is_named(user: Caller) -> None:
    user.run("true").ok()
    change = f"mount --bind {user.state} {user.state}; mount -o remount,bind,noexec {user.state}"
    built = on_changed_system(user, change, "run", "sh", "-c", "cp /bin/true . && ./true")
    assert built.returncode == 126 and f"{user.state} is on a noexec mount" in built.stderr
    checked = on_changed_system(user, change, "check")
    assert (checked.stdout + checked.stderr).count("noexec") == 1
    assert "noexec" not in user.spacerun("check").stdout
