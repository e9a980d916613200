"""Every form of `--devices`. GPUs are made up here, so only the choice among them is tested."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from processes import environment

from gpusort import DeviceError, OptionError
from gpusort.devices import MAX_DEVICES, open_devices, selection
from gpusort.devices.cuda.requirements import check_driver, check_gpu, check_slices


def chosen(devices, **options):
    with open_devices(devices, **options) as group:
        return [device["name"] for device in group.describe()]


@pytest.fixture
def four_gpus(monkeypatch):
    def device(name, kind):
        return SimpleNamespace(name=name, info={"name": name, "kind": kind}, close=lambda: None)

    opening = SimpleNamespace(
        open_gpus=lambda gpus, *_: [device(f"gpu {gpu}", "gpu") for gpu in gpus],
        open_slices=lambda gpu, count, wanted, *_: [
            device(f"slice {number} of {count} of gpu {gpu}", "slice") for number in wanted
        ],
    )
    monkeypatch.setattr(selection, "count_gpus", lambda: 4)
    monkeypatch.setitem(sys.modules, "gpusort.devices.cuda.opening", opening)


@pytest.mark.usefixtures("four_gpus")
@pytest.mark.parametrize(
    ("devices", "share", "names"),
    [
        ("auto", (0, 1), ["gpu 0", "gpu 1", "gpu 2", "gpu 3"]),
        ("cuda", (0, 1), ["gpu 0", "gpu 1", "gpu 2", "gpu 3"]),
        ("cuda:2", (0, 1), ["gpu 2"]),
        ("cuda:3,0,1", (0, 1), ["gpu 3", "gpu 0", "gpu 1"]),
        ("cuda:1/2", (0, 1), ["slice 0 of 2 of gpu 1", "slice 1 of 2 of gpu 1"]),
        ("cpu:2", (0, 1), ["cpu#0", "cpu#1"]),
        ("auto", (1, 2), ["gpu 2", "gpu 3"]),
        ("cuda:3,0,1", (0, 3), ["gpu 3"]),
        ("cuda:0/8", (3, 4), ["slice 6 of 8 of gpu 0", "slice 7 of 8 of gpu 0"]),
    ],
)
def test_what_a_choice_opens(devices, share, names):
    assert chosen(devices, share=share) == names


@pytest.mark.usefixtures("four_gpus")
@pytest.mark.parametrize(
    ("devices", "count", "narrowed"),
    [
        ("auto", 1, "cuda:2"),
        ("cuda", 3, "cuda:2,0,1"),
        ("cuda:3,2", 9, "cuda:2,3"),
        ("cuda:3,1", 1, "cuda:3"),
        ("cuda:0/4", 1, "cuda:0/4"),
        ("cpu:2", 1, "cpu:2"),
    ],
)
def test_data_on_gpu_2_is_sorted_there_first(devices, count, narrowed):
    assert selection.nearest(devices, 2, count) == narrowed


@pytest.mark.parametrize(
    ("check", "refused", "accepted", "cure"),
    [
        (check_gpu, (0, "P100", 60, 12090), (0, "V100", 70, 12090), "needs sm_70"),
        (check_gpu, (0, "V100", 70, 13000), (0, "T4", 75, 13000), "cuda12 extra"),
        (check_driver, (12080, 13000), (12000, 12090), "is for CUDA 12.8.*cuda12 extra"),
        (check_driver, (11080, 12090), (13000, 12090), r"for CUDA 12\. Update the driver\."),
        (check_slices, (12040,), (12050,), "CUDA 12.5 or later, but this one is for 12.4"),
    ],
)
def test_a_gpu_or_a_driver_that_is_too_old(check, refused, accepted, cure):
    check(*accepted)
    with pytest.raises(DeviceError, match=cure):
        check(*refused)


@pytest.mark.parametrize(("cores", "threads"), [(1, 1), (6, 6), (64, MAX_DEVICES)])
def test_cpu_is_a_thread_for_each_core(monkeypatch, cores, threads):
    monkeypatch.setattr(selection, "usable_cores", lambda: cores)
    assert len(chosen("cpu")) == threads


@pytest.mark.parametrize(("count", "workers"), [(3, 3), (7, 3), (16, 5), (32, 2)])
def test_workers_get_disjoint_and_even_shares(count, workers):
    shares = [chosen(f"cpu:{count}", share=(index, workers)) for index in range(workers)]
    assert [name for share in shares for name in share] == [f"cpu#{i}" for i in range(count)]
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_more_workers_than_devices():
    with pytest.raises(DeviceError, match="too few for 3 workers"):
        open_devices("cpu:2", share=(0, 3))


@pytest.mark.parametrize(
    "devices",
    ["", "gpu", "CUDA", "cpu:", "cpu:-1", "cpu:1,2", "cuda:0,", "cuda:0/", "cuda:0,1/2", "cpu\n"],
)
def test_a_choice_that_cannot_be_read_gets_the_list_of_forms(devices):
    with pytest.raises(OptionError, match="Use auto, cuda, "):
        open_devices(devices)


@pytest.mark.usefixtures("four_gpus")
@pytest.mark.parametrize(
    ("devices", "error", "cause"),
    [
        ("cpu:0", OptionError, "1 to 16"),
        ("cpu:17", OptionError, "1 to 16"),
        ("cuda:0/0", OptionError, "1 to 16"),
        ("cuda:0/17", OptionError, "1 to 16"),
        ("cuda:1,1", OptionError, "twice"),
        ("cuda:0,4", DeviceError, "no GPU 4: .* 0 to 3"),
        ("cuda:9/2", DeviceError, "no GPU 9"),
    ],
)
def test_a_choice_that_cannot_be_met(devices, error, cause):
    with pytest.raises(error, match=cause):
        open_devices(devices)


@pytest.mark.parametrize("peer_access", [False, True])
def test_peer_access_can_be_turned_off(peer_access):
    with open_devices("cpu:2", peer_access=peer_access) as group:
        assert group.reach() == [[True, peer_access], [peer_access, True]]


def sort_without_a_gpu(devices, setup="", pairs=2**21):
    keys = f"numpy.tile([2, 1], {pairs})"
    sort = f"gpusort.sort({keys}, unique=True, devices={devices!r})"
    script = f"{setup}\nimport gpusort, numpy; print({sort})"
    hidden = environment(CUDA_VISIBLE_DEVICES="")
    return subprocess.run(
        [sys.executable, "-c", script], env=hidden, capture_output=True, text=True
    )


def test_auto_says_aloud_that_it_uses_the_cpu():
    outcome = sort_without_a_gpu("auto")
    assert outcome.stdout == "[1 2]\n"
    assert "Sorting on the CPU." in outcome.stderr


def test_a_small_array_never_looks_for_a_gpu():
    outcome = sort_without_a_gpu("auto", pairs=1_000)
    assert (outcome.stdout, outcome.stderr) == ("[1 2]\n", "")


@pytest.mark.gpu
def test_a_small_file_goes_to_the_gpu_only_once_that_is_open(tmp_path):
    script = """if True:
        import sys, gpusort

        def device(**options):
            return gpusort.sort_file("in.txt", "out.txt", **options)["devices"][0]["name"]

        print(device(), "cupy" in sys.modules, device(devices="cuda:0"), device())
    """
    (tmp_path / "in.txt").write_text("b\na\n")
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == "cpu#0 False cuda:0 cuda:0\n"


def test_auto_names_the_extra_that_is_missing():
    outcome = sort_without_a_gpu("auto", setup="import sys; sys.modules['cupy'] = None")
    assert outcome.stdout == "[1 2]\n"
    assert "cuda12 or cuda13 extra" in outcome.stderr


def test_the_cpu_is_quiet_when_it_was_asked_for():
    outcome = sort_without_a_gpu("cpu")
    assert (outcome.stdout, outcome.stderr) == ("[1 2]\n", "")


@pytest.mark.parametrize("devices", ["cuda", "cuda:0", "cuda:0/4"])
def test_a_gpu_that_was_asked_for_is_never_replaced_by_the_cpu(devices):
    outcome = sort_without_a_gpu(devices)
    assert outcome.stdout == ""
    assert f"DeviceError: Cannot use {devices}." in outcome.stderr
