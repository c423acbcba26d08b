"""Check the metrics that a text cites against a launch, or against a launch before and after."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from ncu_mcp.claims.citations import Cited, Mention, find_mentions
from ncu_mcp.report.model import Launch, Metric
from ncu_mcp.results.claims import Claim, ClaimVerdict
from ncu_mcp.views.metric_names import other_spellings, typos_of

ROUGHLY = 0.05  # "about" allows this much
_ROUND_FROM = 5  # digits: 3,100,000 is a rounded figure, but 130 means 130
_SUGGESTIONS = 20
_SCALES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "thousand": 1e3, "million": 1e6}
_SCALES |= {"billion": 1e9, "ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_TIMES = {"": 1e9, "m": 1e6, "milli": 1e6, "u": 1e3, "\u03bc": 1e3, "micro": 1e3, "n": 1, "nano": 1}
_TIMES |= {"p": 1e-3, "pico": 1e-3}
_NOT_COUNTS = ("%", "ns", "hz", "byte")
# A name without its suffix never means one unit's extreme, or the chip's peak.
_NOT_MEANT = re.compile(r"\.(?:max|min|peak_)")


def cited_metrics(
    text: str, labels: Mapping[str, list[str]], kernels: Collection[str]
) -> list[Mention]:
    """A label without a figure is only a phrase, and a kernel's name can look like a metric's."""
    phrases = {label.casefold() for label in labels}
    return [
        mention
        for mention in find_mentions(text, labels)
        if mention.name not in kernels
        if mention.values or mention.unread or mention.name.casefold() not in phrases
    ]


def check_mentions(
    mentions: Sequence[Mention], launches: Sequence[Launch], labels: Mapping[str, list[str]]
) -> Iterator[Claim]:
    """`launches` has any baseline first. `labels` gives the metrics that `ncu` prints by each."""
    by_label = {label.casefold(): names for label, names in labels.items()}
    for place, mention in enumerate(dict.fromkeys(mentions)):
        names = by_label.get(mention.name.casefold(), [])
        claims = _check_mention(mention, names, launches)
        left = [v.text for v in mention.values if all(v.text != claim.cited for claim in claims)]
        if left and mention.other_word:
            left[-1] += f" {mention.other_word}"
        notes = {"unchecked": ", ".join(filter(None, (*left, mention.unread))) or None}
        if claims[-1].verdict == "unknown_metric" and place < _SUGGESTIONS:
            metrics = launches[-1].metrics
            renamed = [other for other in other_spellings(mention.name) if other in metrics]
            notes["did_you_mean"] = next(iter(renamed or typos_of(mention.name, metrics)), None)
        yield from (*claims[:-1], claims[-1].model_copy(update=notes))


def _check_mention(mention: Mention, names: list[str], launches: Sequence[Launch]) -> list[Claim]:
    def check(cited: Cited | None, launch: Launch) -> Claim:
        meant = _meant(mention.name, names, launch)
        return _check(mention, cited, meant, in_baseline=launch is not launches[-1])

    if len(mention.values) == len(launches) == 2:
        return list(map(check, mention.values, launches))
    if not mention.values:  # a name alone may be of either launch
        named = (check(None, launch) for launch in reversed(launches))
        return [min(named, key=lambda claim: claim.is_wrong)]
    # Without a baseline, either end of a change may be this launch's.
    tries = (check(cited, launches[0 if mention.is_before else -1]) for cited in mention.values)
    claim = min(tries, key=lambda claim: claim.verdict != "ok")
    if claim.is_wrong and launches[1:] and check(mention.values[0], launches[0]).verdict == "ok":
        if mention.may_be_before:
            return [Claim(metric=mention.name, cited=None, verdict="no_value_cited")]
        return [claim.model_copy(update={"fits_baseline": True})]
    return [claim]


def _meant(name: str, labelled: list[str], launch: Launch) -> list[Metric]:
    metrics = launch.metrics
    forms = (n for n in metrics if n.startswith(name + ".") and not _NOT_MEANT.search(n, len(name)))
    names = labelled or ([name] if name in metrics else sorted(forms, key=len))
    return [metrics[one] for one in names if one in metrics]


def _check(mention: Mention, cited: Cited | None, meant: list[Metric], in_baseline: bool) -> Claim:
    name = mention.name
    claim = partial(
        Claim, metric=name, cited=cited.text if cited else None, in_baseline=in_baseline
    )
    if not meant and ("_" in name or (cited and mention.is_firm)):
        return claim(verdict="unknown_metric")
    if not (cited and meant) or isinstance(meant[0].value, str):
        return claim(cited=None, verdict="no_value_cited")
    if mention.other_word and meant[0].unit.partition("/")[0] in _NOT_COUNTS:
        return claim(cited=None, verdict="no_value_cited")
    fitting = [x for x in meant if _scales(cited, x) and (cited.unit or x.unit == meant[0].unit)]
    agreeing = [metric for metric in fitting if _agrees(cited, metric)]
    # "94% of all sectors" is a computed share, and in prose "DRAM throughput" can be in GB/s.
    is_prose = "_" not in name and name.split()[-1].islower()
    if not (agreeing or (mention.is_firm and (fitting or not (cited.unit == "% of" or is_prose)))):
        return claim(cited=None, verdict="no_value_cited")
    metric = (agreeing or fitting or meant)[0]
    fault: ClaimVerdict = "not_measured" if metric.value is None else "wrong_value"
    return claim(
        metric=metric.name,
        value=metric.value,
        unit=metric.unit,
        verdict="ok" if agreeing else fault,
    )


def _agrees(cited: Cited, metric: Metric) -> bool:
    if not isinstance(metric.value, int | float):
        return False
    whole, point, decimals = cited.digits.lstrip("-").partition(".")
    zeros = len(whole) - max(len(whole.rstrip("0")), 2) if len(whole) >= _ROUND_FROM else 0
    half_digit = 10.0 ** (-len(decimals) if point else zeros) / 2 * (1 + 1e-9)
    for unit in _scales(cited, metric):
        scale = unit * _SCALES[cited.scale.lower()] * 10.0**cited.exponent
        value, slack = float(cited.digits) * scale, half_digit * scale
        if value == 0:
            slack = min(slack, 0.5)  # "0 ms" is no rounding of 90 us
        if cited.relation == "about":
            slack = max(slack, ROUGHLY * abs(metric.value))
        bounds = {"above": metric.value >= value, "below": metric.value <= value}
        if bounds.get(cited.relation, abs(value - metric.value) <= slack):
            return True
    return False


def nanoseconds(cited: Cited) -> float:
    """What a 1 in the digits of a cited time stands for."""
    (unit,) = _scales(cited, Metric("time", None, "ns"))
    return unit * _SCALES[cited.scale.lower()] * 10.0**cited.exponent


def _scales(cited: Cited, metric: Metric) -> list[float]:
    """What the cited unit can stand for in the metric's unit. Nothing, if it is of another kind."""
    word, _, per = cited.unit.casefold().partition("/")
    # `ncu` leaves some units out, and labels some counts of sectors "byte".
    own = "sector" if "memory_l" in metric.name else metric.unit or "%" * ("pct" in metric.name)
    own, _, own_per = own.partition("/")
    if not word:  # 0.88 can be 88%
        return [1, 100] if own == "%" and re.fullmatch(r"0\.\d\d+", cited.digits) else [1]
    if (per in ("s", "sec", "second")) != (own_per == "s"):
        return []
    if word.startswith(("%", "percent")):
        return [1] * (own == "%")
    if (time := re.fullmatch(r"(.*?)s(?:ec|econd)?s?", word)) and time[1] in _TIMES:
        return [_TIMES[time[1]]] * (own == "ns")
    if word == "b" and own not in _NOT_COUNTS:
        return [_SCALES["billion"]]
    if size := re.fullmatch(r"([kmgt]i?|)(b|bytes?|hz)", word):
        # People write KB for 1,024 bytes of shared memory.
        sizes = [_SCALES[size[1]], 1024] if size[1] == "k" else [_SCALES[size[1]]]
        return sizes * (own == ("hz" if size[2] == "hz" else "byte"))
    # A ratio or a launch's size has a unit that says nothing of what it counts.
    is_open = not own or metric.name.endswith((".ratio", "_size"))
    return [1] * (own not in _NOT_COUNTS and (is_open or word[:4] in own + metric.name))
