"""The Devices page leads through the steps that are missing, and through no other."""

import re

from hexrig.toolchain import BUILD_ANDROID_FILES, sdk_android_files
from tests.service.phone_rack import Rack


def steps(bench):
    return dict(re.findall(r"<li><b>\d\. (.*?)</b><p>(.*?)</p>", bench.http.get("/ui/devices").text))


def test_each_step_is_shown_until_it_is_done(bench):
    files = dict.fromkeys(sdk_android_files(73), bench.evidence.blob(b"library").model_dump())
    assert bench.http.put(f"/artifacts/{files['libQnnHtp.so']['digest']}", content=b"library").is_success
    libraries, runner, agent, phone = found = steps(bench)
    assert ("--android-libraries" in found[libraries], "toolchain build-runner" in found[runner]) == (True, True)

    bench.post("/sdks", {"version": "2.51.0", "android_files": files})
    assert list(steps(bench)) == [runner, agent, phone]
    build = {"name": "1.4.1", "kind": "release", "source": "1.4.1"}
    bench.post("/builds", build | {"android_files": dict.fromkeys(BUILD_ANDROID_FILES, files["libQnnHtp.so"])})
    bench.post("/presence", {"name": "rack", "role": "agent"})
    assert list(steps(bench)) == [phone]
    bench.post("/presence", {"name": "rack", "role": "agent", "phones": [{"serial": "A", "soc": "SM8650"}]})
    assert list(steps(bench)) == ["No SDK has Android libraries for SM8650"]
    bench.post("/presence", {"name": "rack", "role": "agent", "phones": [{"serial": "C", "soc": "SM8550"}]})
    [advice] = steps(bench).values()
    assert "--run-on device --soc SM8550 --sdk 2.51.0 --build 1.4.1" in advice

    rack = Rack(bench, "A")
    rack.submit()
    rack.run("A")
    assert steps(bench) == {}
