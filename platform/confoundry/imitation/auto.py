"""`auto`: the simplest estimator that the log supports."""

from dataclasses import dataclass

from torch import Tensor

from confoundry.imitation import control_function
from confoundry.imitation.bc import clone
from confoundry.imitation.blinding import MIN_ENTRIES, Blinding
from confoundry.imitation.context import add_context
from confoundry.imitation.diagnostics import Choice, distance
from confoundry.imitation.innovations import unexplained, without_outliers
from confoundry.imitation.jolts import echo
from confoundry.imitation.moments import NEGLIGIBLE, MomentTest, block_sums, t_statistics
from confoundry.imitation.shrinkage import shrunken_clone
from confoundry.imitation.survey import Survey
from confoundry.imitation.tracing import trace_and_clone
from confoundry.policy.network import Networks

MIN_STEPS = 500
EXACT_FIT = 1e-3
"""Where cloning leaves less of the actions' variance than this, there is no noise to correct."""
CHANCE_DISTANCE = 100
"""Without confounding, two estimators differ by about (residual variance) k / N for each
effective parameter. More than this many is bias."""
HISTORY_GAIN = 0.03
SIGNIFICANT_T = 3.0
FAINT_NOISE_REASONS = {
    "blind-to-noise": "the state holds a faint trace of the noise, which cloning amplifies into "
    "the action, and this policy ignores it",
    "traced-noise": "the noise on the actions shows as a faint jolt that many observation entries "
    "share, and this policy learned from labels with that taken out",
}


def choose(survey: Survey, given_k: int | None) -> Choice:
    problem, k = survey.problem, given_k
    candidates = {"bc": survey.cloned}
    if len(problem.log) < MIN_STEPS or survey.largest_k < 1:
        return Choice("bc", "the log is too small to support anything else", candidates, k or 1)
    if problem.log.discrete:
        return _choose_discrete(survey, k or 1)
    noise = float(problem.residuals(survey.cloned).square().mean())
    if noise < EXACT_FIT:
        return Choice("bc", "cloning reproduces the log almost exactly", candidates, k or 1)

    k = k or survey.k
    test, history = MomentTest(problem, k), survey.trainer.options.window(k)
    candidates["iv"] = survey.corrector.two_stage(k)
    candidates["iv-noise-model"] = survey.corrector.with_noise_model(k)
    memoryless_holds = test(problem.residuals(candidates["iv-noise-model"])).passes
    if history > 1:
        direct = survey.corrector.with_noise_model(k, differenced=True)
        candidates["iv-context"] = add_context(survey.trainer, direct, k, history)
    cleaned = control_function.clean_and_clone(survey.trainer, k, history, survey.innovations)
    simpler = list(candidates.values())
    candidates["control-function"] = control_function.corrected(problem, cleaned, k)

    def chosen(name: str, reason: str, biased: bool = True) -> Choice:
        return Choice(name, reason, candidates, k, biased, survey.horizon)

    if problem.states.shape[1] >= MIN_ENTRIES:
        # These candidates need the horizon itself, where the others need only a bound on it.
        seen = echo(problem)
        if found := _for_faint_noise(survey, seen or k, history):
            name, candidates[name] = found
            reason, horizon = FAINT_NOISE_REASONS[name], seen or survey.horizon
            return Choice(name, reason, candidates, given_k or seen or k, True, horizon)
    gain = _Gain.of(survey, cleaned, simpler)
    if gain.is_clear or (gain.share > 0 and gain.is_material and not memoryless_holds):
        return chosen(
            "control-function",
            f"with the history it explains {gain.share:.0%} more of the held-out actions than the "
            "simpler candidates, beyond what the noise's own past explains",
        )
    if not memoryless_holds and history > 1:
        return chosen(
            "iv-context",
            "no policy of the current observation alone passes the moment test, which points to a "
            "slow context that the log lacks",
        )
    gap = distance(problem, survey.cloned, candidates["iv-noise-model"])
    if not test(problem.residuals(survey.cloned)).passes:
        return chosen("iv-noise-model", "cloning fails the moment test, and this corrects it")
    if gap > max(NEGLIGIBLE, CHANCE_DISTANCE * noise * k / len(problem.log)):
        return chosen("iv-noise-model", "cloning is further from it than chance would leave it")
    if k > 1 and gap > NEGLIGIBLE:
        reason = "the noise is correlated in time, and modelling that is more precise than cloning"
        return chosen("iv-noise-model", reason, biased=False)
    candidates["bc"] = shrunken_clone(survey.trainer)
    return chosen("bc", "cloning passes the moment test, and no candidate improves on it", False)


def _for_faint_noise(survey: Survey, k: int, history: int) -> tuple[str, Networks] | None:
    """A robot's log may hold only a faint trace of the noise, which no moment can detect."""
    blinding = Blinding(survey.trainer, k, survey.innovations)
    if not blinding.is_faint:
        return None
    if blind := blinding.fit(survey.cloned, history):
        return "blind-to-noise", blind
    if traced := trace_and_clone(survey.trainer, k, history):
        return "traced-noise", traced
    return None


def _choose_discrete(survey: Survey, k: int) -> Choice:
    """Noise cannot add to a class, so the only question is whether the history is needed."""
    problem, test = survey.problem, MomentTest(survey.problem, k)
    candidates = {"bc": survey.cloned}
    if test(problem.residuals(survey.cloned)).passes:
        return Choice("bc", "the actions are discrete, and the past adds nothing", candidates, k)
    candidates["bc-seq"] = clone(survey.trainer, survey.trainer.options.window(k))
    rows = problem.split()[1]
    plain, longer = (problem.residuals(one)[rows].square().mean() for one in candidates.values())
    if longer < (1 - 3 * HISTORY_GAIN) * plain and plain - longer > 10 * NEGLIGIBLE:
        reason = "the actions are discrete, and the history predicts them clearly better"
        return Choice("bc-seq", reason, candidates, k)
    return Choice("bc", "the actions are discrete, and a history hardly helps", candidates, k)


@dataclass(frozen=True)
class _Gain:
    """How much less a policy leaves unexplained, on held-out rows, than the best other one."""

    share: float
    is_material: bool
    t: float

    @classmethod
    def of(cls, survey: Survey, policy: Networks, others: list[Networks]) -> _Gain:
        problem = survey.problem
        innovations = without_outliers(problem, survey.innovations)

        def errors(networks: Networks) -> Tensor:
            return unexplained(problem, problem.residuals(networks), innovations)

        best = min(map(errors, others), key=lambda values: float(values.mean()))
        saved = best - errors(policy)
        t = t_statistics(block_sums(problem, problem.split(1)[1], saved))
        return cls(float(saved.mean() / best.mean()), float(saved.mean()) > NEGLIGIBLE, float(t))

    @property
    def is_clear(self) -> bool:
        return self.is_material and self.share > HISTORY_GAIN and self.t > SIGNIFICANT_T
