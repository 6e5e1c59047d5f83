import sys

import numpy as np
import pytest
from layouts import moving_square, write

from evaltrack import InputError
from evaltrack.trackers import plugins
from evaltrack.trackers.selection import parse_settings, select
from evaltrack.trackers.spec import resolve
from evaltrack.trackers.wrappers import as_numbers, create

CLIP = moving_square(3)

PLAIN = """
class Mine:
    def __init__(self, step=1, weights=None, device="cpu", seed=None):
        self.given = dict(step=step, weights=weights, device=device, seed=seed)
    def init(self, frame, box): self.box = box
    def update(self, frame): return self.box
"""

GOT10K = """
from got10k.trackers import Tracker
class Mine(Tracker):
    def __init__(self): super().__init__(name="mine", is_deterministic=True)
    def init(self, image, box): self.first = image.size
    def update(self, image): return [*self.first, *image.convert("RGB").getpixel((2, 2))[:2]]
"""

PYTRACKING = """
class Mine:
    def __init__(self, params):
        self.params, self.frame_num = params, 0
    def initialize(self, image, info):
        assert type(info["init_bbox"]) is list
        return {"target_bbox": info["init_bbox"]}
    def track(self, image, info=None):
        self.frame_num += 1
        x, _, w, h = info["previous_output"]["target_bbox"]
        box = [x + self.params.step, self.frame_num, w, self.params.get("height", h)]
        return {"target_bbox": box, "object_presence_score": 0.25}
"""


@pytest.fixture(autouse=True)
def fresh_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(plugins, "_imported", {})
    yield
    for name in [name for name in sys.modules if name.startswith("mine")]:
        del sys.modules[name]


def last_answer(tracker):
    tracker.init(CLIP.frames[0], CLIP.boxes[0].copy())
    box, confidence = [as_numbers(tracker.update(frame)) for frame in CLIP.frames[1:]][-1]
    return box.tolist(), confidence


@pytest.mark.parametrize("target", ["mine:Mine", "mine.py:Mine", "{}/a=b c/mine.py:Mine"])
def test_modules_and_files_get_the_arguments_that_they_name(tmp_path, target):
    for place in ("mine.py", "a=b c/mine.py"):
        write(tmp_path / place, PLAIN)
    weights = write(tmp_path / "epoch9.pt", "anything")
    [spec] = select([f"{target.format(tmp_path)}={weights}"], None, [], {"step": 3})
    assert spec.name == "Mine-epoch9"
    assert spec.build(seed=7).given == {"step": 3, "weights": weights, "device": "cpu", "seed": 7}


def test_a_got10k_tracker_gets_pil_images(tmp_path):
    write(tmp_path / "mine.py", GOT10K)
    assert last_answer(resolve("mine.py:Mine").build())[0] == [96, 48, 40, 8]
    assert last_answer(resolve("got10k.trackers:IdentityTracker").build())[0] == CLIP.boxes[0].tolist()


def test_a_pytracking_tracker_gets_params_and_starts_each_sequence_afresh(tmp_path):
    write(tmp_path / "mine.py", PYTRACKING)
    tracker = select(["mine.py:Mine"], None, [], {"step": 5})[0].build()
    assert last_answer(tracker) == last_answer(tracker) == ([18, 2, 16, 16], 0.25)


def test_a_pytracking_parameter_function_supplies_the_params(tmp_path):
    function = "class P(dict): pass\ndef parameters():\n    p = P(height=9); p.step = 1; return p\n"
    write(tmp_path / "mine.py", PYTRACKING + function)
    assert last_answer(resolve("mine.py:Mine").build())[0] == [10, 2, 16, 9]


def test_a_tensor_is_a_box():
    import torch

    box, confidence = as_numbers((torch.ones(1, 4, requires_grad=True), torch.tensor(0.5)))
    assert (box.tolist(), confidence) == ([1, 1, 1, 1], 0.5)


def test_the_code_hash_follows_imports_within_the_project_and_nothing_else(tmp_path):
    write(tmp_path / "mine/__init__.py", "")
    write(tmp_path / "mine/tracker.py", "import numpy\nfrom . import model\n" + PLAIN)
    write(tmp_path / "mine/model.py", "def later():\n    from mine.layers.conv import SIZE\n")

    def after_writing(name, text):
        write(tmp_path / name, text)
        plugins._imported.clear()
        return resolve("mine/tracker.py:Mine").code

    first = after_writing("mine/layers/conv.py", "SIZE = 1")
    assert after_writing("mine/plot.py", "unrelated = 1") == first
    assert after_writing("mine/layers/conv.py", "SIZE = 2") != first


def test_the_code_hash_of_an_installed_tracker_leaves_out_the_libraries_beside_it(tmp_path):
    entry = write(tmp_path / "site-packages/mine.py", "import mine_library")
    hashes = set()
    for version in "12":
        write(entry.with_name("mine_library.py"), version)
        hashes.add(plugins.code_hash(entry, rerun=False))
    assert len(hashes) == 1


def test_two_plug_ins_cannot_silently_share_a_module_name(tmp_path):
    for version in ("v1", "v2"):
        write(tmp_path / version / "tracker.py", "import mine_model\n" + PLAIN)
        write(tmp_path / version / "mine_model.py", f"NAME = '{version}'")
    with pytest.raises(InputError, match="separate commands"):
        select(["v1/tracker.py:Mine", "v2/tracker.py:Mine"], None, ["a", "b"], {})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_installed", r"mine\.py, line 1: ModuleNotFoundError"),
        ("class Mine(:", r"SyntaxError.*line 1"),
        ("class Other: pass", "Its classes: Other"),
        ("class Mine: pass", "not a tracker"),
        ("class Mine:\n    def __init__(self): 1 / 0", r"mine\.py, line 2: ZeroDivisionError"),
        ("class Mine:\n    def __init__(self, config): pass", "config.*--set"),
    ],
)
def test_faults_in_a_plug_in_are_explained(tmp_path, source, message):
    write(tmp_path / "mine.py", source)
    with pytest.raises(InputError, match=message):
        resolve("mine.py:Mine").build()


def test_a_parameter_goes_to_the_trackers_that_take_it_or_to_the_one_named(tmp_path):
    write(tmp_path / "mine.py", PLAIN)
    specs = select(["static", "mine.py:Mine", "mine.py:Mine"], None, ["s", "a", "b"], {"b.step": 9, "step": 2})
    assert [spec.parameters for spec in specs] == [{}, {"step": 2}, {"step": 9}]


def test_settings_are_literals_or_text():
    settings = ["a=1", "b=2e-1", "c=True", "d=false", "e=big model", "f=[1, 2]", "g=x=y", "h="]
    expected = {"a": 1, "b": 0.2, "c": True, "d": False, "e": "big model", "f": [1, 2], "g": "x=y", "h": ""}
    assert parse_settings(settings) == expected


def test_live_objects_never_pass_for_each_other():
    tracker = resolve("static").build()
    assert resolve(tracker).code != resolve(tracker).code
    assert resolve(type(tracker)).code == resolve(type(tracker)).code
    np.testing.assert_array_equal(last_answer(resolve(lambda: tracker).build())[0], CLIP.boxes[0])


def test_a_got10k_tracker_needs_no_base_class_and_can_ask_for_arrays(tmp_path):
    body = GOT10K.partition("(Tracker):")[2].replace('super().__init__(name="mine", is_deterministic=True)', "pass")
    write(tmp_path / "mine.py", f"class Mine:\n    is_deterministic = False{body}")
    assert last_answer(resolve("mine.py:Mine").build())[0] == [96, 48, 40, 8]

    arrays = "class Theirs(Tracker):\n    def init(self, i, box): ...\n    def update(self, i): return [*i.shape, 1]\n"
    write(tmp_path / "mine.py", f"import evaltrack{GOT10K}{arrays}class Arrays(Theirs, evaltrack.Tracker): ...")
    assert last_answer(select(["mine.py:Arrays"], None, [], {"Arrays.name": "x"})[0].build())[0] == [48, 96, 3, 1]


def test_a_compiled_class_that_states_no_signature_is_created_without_arguments():
    class Compiled(dict):  # whose constructor is in C
        def init(self, frame, box): ...
        def update(self, frame): ...

    assert isinstance(create(Compiled, {}), Compiled)
    assert isinstance(resolve(Compiled).build(), Compiled)
