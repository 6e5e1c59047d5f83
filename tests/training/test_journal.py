from evaltrack.training.journal import differences


def test_a_checkpoint_resumes_under_a_release_with_more_settings_while_those_are_off():
    old = {"recipe": {"steps": 5, "rates": {"": 0.1}}}
    assert not differences(old, {"recipe": old["recipe"] | {"wander": False, "start_noise": 0.0}})
    assert differences(old, {"recipe": old["recipe"] | {"wander": True}}) == ["recipe.wander was None, now True"]
    assert differences(old, {"recipe": old["recipe"] | {"rates": {"box_head": 0.0, "": 0.1}}})
