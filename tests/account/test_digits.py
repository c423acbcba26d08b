"""How many indices share the digits that `/` and `%` leave of them."""

import pytest

from ncu_mcp.account.structure.digits import Digits, Index, Size, find_gaps

COUNT = 24 * 1024
WIDTH, HEIGHT, AREA = (Size(1, (name,)) for name in ("width", "height", "area"))


def gaps(*places, step=1, has_more_digits=False):
    index = Index(frozenset(), step, 0)
    seen = [Digits(index, *(Size(x) if isinstance(x, int) else x for x in its)) for its in places]
    return find_gaps(seen, COUNT, has_more_digits=has_more_digits)


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize(
    "places",
    [
        [(1, 48)],
        [(48, None)],
        [(8, 96)],
        [(1, 16), (16, None)],
        [(1, 16), (512, None)],
        [(1, 64), (8, 32), (128, 1024)],
    ],
)
def test_known_sizes_count_the_repeats_and_never_too_many(places, step):
    def digits(i):
        return tuple((i % high if high else i) // low for low, high in places)

    values = {digits(i * step) for i in range(COUNT)}
    found = gaps(*places, step=step)
    real = COUNT / len(values)
    assert found.known == found.likely
    assert max(real / step, 1) * 0.99 <= found.known <= real * 1.01


def test_a_gap_of_an_unknown_size_is_only_likely():
    found = gaps((1, WIDTH), (WIDTH.times(HEIGHT), None))
    assert found.known == 1
    assert found.likely == pytest.approx(COUNT ** (1 / 3))


@pytest.mark.parametrize("above", [WIDTH, AREA])
def test_digits_that_may_meet_leave_no_gap(above):
    assert gaps((1, WIDTH), (above, None)).likely == 1


def test_a_remainder_repeats_only_if_the_index_is_known_to_pass_its_divisor():
    assert gaps((1, WIDTH)).likely == 1
    assert gaps((1, WIDTH), has_more_digits=True).likely == pytest.approx(COUNT ** (1 / 2))
