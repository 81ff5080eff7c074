import numpy as np
import pytest

from mullover.stats.curves import Curve, gain_at_equal_cost, saving


def curve(accuracies, costs):
    return Curve(*(np.tile(np.array(values, float), (20, 1)) for values in (accuracies, costs, costs)))


BASELINE = curve([0.2, 0.6, 0.7, 0.7], [1, 4, 16, 64])


def test_a_saving_is_read_at_nine_tenths_of_the_gain_and_a_plateau_gives_nothing_away():
    assert saving(BASELINE, curve([0.2, 0.65, 0.9], [1, 2, 3])) == pytest.approx((5, 5, 5))  # 10 over 2, at 0.65


def test_falling_short_saves_nothing_and_a_flat_baseline_measures_nothing():
    assert saving(BASELINE, curve([0.2, 0.6], [1, 2])).mean == 0
    assert saving(curve([0.5, 0.5], [1, 2]), BASELINE) is None


def test_a_gain_at_equal_cost_credits_no_budget_that_is_too_small_for_us():
    baseline = curve([0.4, 0.4], [1.0, 100.0])
    assert gain_at_equal_cost(baseline, curve([0.5, 0.5], [1.0, 2.0])) == pytest.approx([0.1] * 20)
    assert 0 < gain_at_equal_cost(baseline, curve([0.5, 0.5], [100.0, 200.0]))[0] < 0.03
