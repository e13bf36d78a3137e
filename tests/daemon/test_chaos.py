import chaos
from harness import is_sanitized


def test_a_short_chaos_run(any_target):
    # The sanitizer holds on to freed memory, and itself reports leaks when the daemon exits.
    counts = chaos.run(1, 3000, 8 if any_target.kind == "gpu" else 32, not is_sanitized())
    events = "right", "fault", "timeout", "cancelled", "invalid", "malformed", "children killed"
    assert all(counts.get(event) for event in events), counts
