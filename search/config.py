"""Every number that steers the search."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

Method = Literal[
    "restructure", "merge", "align", "unpack", "equalize", "ranges", "search", "rounding", "bias", "headroom", "double",
    "norms", "carry", "dither",
]  # fmt: skip
METHODS: frozenset[Method] = frozenset(get_args(Method))
REFINEMENTS: frozenset[Method] = frozenset({"norms", "carry", "dither"})


@dataclass(frozen=True)
class SearchConfig:
    """The defaults are those of normal effort. Seconds are estimated from the graph, never read off a clock."""

    methods: frozenset[Method] = METHODS - {"carry", "dither"}
    alternatives: tuple[frozenset[Method], ...] = ()
    """Sets of methods to also try doing without."""
    refines_mixed: bool = False
    """Whether to refine an 8-bit model even where widening is allowed, which gains more in less time."""
    worth_slower_db: float = 1.5
    """The lead that a model needs if it has more ops, and so takes longer to run."""

    screening_seconds: float = 0.009
    """For one run that measures a group's error."""
    refining_seconds: float = 0.025
    """For one run that tries a range."""
    judging_seconds: float = 0.07
    """For one run of a candidate, were it float."""
    most_judging_seconds: float = 3
    """For one run of the slowest candidate."""
    search_seconds: float = 0.6
    checking_seconds: float = 20
    """For the finished model on one runtime. Data that would take longer is scored in part."""
    early_judging_seconds: float = 1
    """The float model is run on all the data from the start if it takes no longer, while the workers are idle."""
    least_screenings: int = 48
    least_refinements: int = 12
    widenings: int = 2
    """How many candidates may go to making a set of widths cheaper."""
    hope_db: float = 1
    """A cheaper set is tried if it is predicted to come this near the goal."""
    cost_slack: float = 0.1
    """Groups that add no more than this share to the cost of widening are widened too."""

    shortest_window: int = 30
    stretch_share: float = 0.65
    """Of a sample, the part that is one long stretch."""
    rare_excess: float = 2.5
    """How many times its usual peak a tensor has to reach for those steps to be judged apart."""
    rare_windows: int = 2

    least_promise: float = 0.12
    """The search for ranges stops once no move can be hoped to remove this share of the error."""
    first_strides: tuple[float, float] = (0.5, 1.5)
    """The first move of a range's edge, in octaves, at 8 and at 16 bits."""
    halvings: int = 4
    worthwhile: float = 0.98
    """A move is kept if it leaves less than this share of the error."""

    usual_share: float = 0.85
    """A cut goes at least to this share of the median fold's peak."""
    blind_headroom: float = 0.3
    """For data with too few folds to tell how its peaks vary."""
    memory_margins: tuple[float, float] = (3, 2)
    """How far past saturation a cell state may go, and so remember, at 8 and at 16 bits."""
    grid_slack: float = 1.6
    """The terms of a gated update share a scale if that widens none of their ranges by more than this."""
    equalization_strength: float = 0.65
    """A channel that calibration saw little of may go further on other data, so it is not stretched all the way."""
    most_gain: float = 8

    margin_db: float = 1
    """Widths aim this far above the target, as they are chosen on a sample."""
    negligible_db: float = 15
    """An error this far below the target is not worth a search."""
    heavily_cut: float = 4
    """A group whose 8-bit range is this many times narrower than its values may be short of levels at 16 too."""

    doubled_share: float = 0.1
    least_doubled: int = 1024
    """At int16, so many weights may get a second layer, or that share of all. To reach the target, any may."""

    dithered_share: float = 0.25
    least_dithered: float = 0.04
    """Dithering may add this share to the arithmetic, for tensors that each cause that share of the error."""

    def uses(self, method: Method) -> bool:
        return method in self.methods

    def without(self, methods: frozenset[Method]) -> "SearchConfig":
        return replace(self, methods=self.methods - methods)


EFFORTS = {
    "low": SearchConfig(frozenset(), refining_seconds=0.009, judging_seconds=0.03, search_seconds=0.3),
    "normal": SearchConfig(),
    "high": SearchConfig(
        METHODS,
        refines_mixed=True,
        # Each of these trades the weights' precision for the activations'.
        alternatives=(frozenset({"equalize"}), frozenset({"merge", "align"})),
        screening_seconds=0.05,
        refining_seconds=0.15,
        judging_seconds=0.6,
        search_seconds=18,
        widenings=28,
        hope_db=math.inf,
        cost_slack=0,
        least_promise=0.0002,
    ),
}
