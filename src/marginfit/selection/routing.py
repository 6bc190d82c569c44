"""Where a search sends ``sample_weight``, ``groups`` and other metadata.

Weights go to the model and the scorer, groups to the splitter, and an offset or strata to the model
and its predictions. ``step__name`` goes to one step of a pipeline. Under scikit-learn's metadata
routing, requests take the place of that prefix, and may rename or decline the weights and groups.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sklearn.utils.metadata_routing import (
    UNUSED,
    WARN,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from marginfit.estimators.families.base import family_of
from marginfit.runtime.cuda import to_host
from marginfit.selection.pipelines import (
    final_model,
    is_routing,
    model_prefix,
    preprocessing_params,
)

Params = dict[str, Any]

_WEIGHTS, _GROUPS, _OFFSET, _STRATA = "sample_weight", "groups", "offset", "strata"


@dataclass(frozen=True, slots=True)
class Routed:
    """The metadata of one call of ``fit``, by its consumer."""

    weights: Any  # the model's
    offset: Any
    strata: Any
    preprocessing: Params
    scorer: Params
    splitter: Params


def route(name: str, estimator: Any, given: Params, cv: Any = None, scoring: Any = None) -> Routed:
    """Share out what the function ``name`` was given. Anything left over is an error."""
    given = _not_none(given)
    model = None if estimator is None else final_model(estimator)
    strata = [_STRATA] if family_of(model).has_events else []
    to_model = _sources(model, "fit", _WEIGHTS, _OFFSET, *strata)
    to_scorer = _scorer_sources(estimator, scoring)
    to_splitter = _sources(cv, "split", _GROUPS)
    if not is_routing():
        prefix = model_prefix(estimator)
        to_model |= {each: prefix + each for each in to_model if prefix + each in given}
    to_steps = preprocessing_params(estimator, given)
    used = [*to_steps, *to_model.values(), *to_scorer.values(), *to_splitter.values()]
    _check_used(name, given, used)
    own, scorer, splitter = (_take(given, each) for each in (to_model, to_scorer, to_splitter))
    return Routed(own.get(_WEIGHTS), own.get(_OFFSET), own.get(_STRATA), to_steps, scorer, splitter)


def scorer_params(estimator: Any, scoring: Any, given: Params) -> Params:
    given, sources = _not_none(given), _scorer_sources(estimator, scoring)
    _check_used("score", given, sources.values())
    return _take(given, sources)


def router(search: Any, own: Any, estimator: Any = None, scoring: Any = None) -> MetadataRouter:
    """What a search asks of the code around it: its ``own`` requests, and those of its parts.

    Where a part has set a request, the search need not repeat it.
    """
    parts, weighs_itself = MetadataRouter(owner=search), _is_set(own.fit, _WEIGHTS)
    if hasattr(cv := getattr(search, "cv", None), "split"):
        parts.add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    if _is_undecided(own.fit, _GROUPS):
        own.fit.add_request(param=_GROUPS, alias=UNUSED)
    if estimator is not None:
        model_requests = get_routing_for_object(final_model(estimator)).fit
        if _is_undecided(own.fit, _OFFSET) and _is_set(model_requests, _OFFSET):
            own.fit.add_request(param=_OFFSET, alias=UNUSED)
        model_weighs = _is_set(model_requests, _WEIGHTS)
        if model_weighs and not weighs_itself:
            own.fit.add_request(param=_WEIGHTS, alias=UNUSED)
        if model_weighs or own.fit.requests.get(_WEIGHTS) is None:
            mapping = MethodMapping().add(caller="fit", callee="fit")
            if hasattr(search, "fit_transform"):  # which is what a pipeline calls
                mapping.add(caller="fit_transform", callee="fit")
            parts.add(estimator=estimator, method_mapping=mapping)
    scorer = _scorer(estimator, scoring)
    asked = get_routing_for_object(scorer).score
    if any(_is_set(asked, name) for name in asked.requests):
        mapping = MethodMapping().add(caller="fit", callee="score")
        if estimator is not None and _WEIGHTS in own.score.requests:
            mapping.add(caller="score", callee="score")
            if _is_set(asked, _WEIGHTS) and not _is_set(own.score, _WEIGHTS):
                own.score.add_request(param=_WEIGHTS, alias=UNUSED)
        parts.add(scorer=scorer, method_mapping=mapping)
    return parts.add_self_request(own)


def _check_used(name: str, given: Params, used: Iterable[str]) -> None:
    if unused := sorted(given.keys() - {_WEIGHTS, *used}):
        cure = (
            "Request it, for example with set_fit_request on a step."
            if is_routing()
            else "Give sample_weight, or to fit a step of a Pipeline, step__parameter."
        )
        raise TypeError(f"{name} got {unused[0]!r}, which nothing in it takes. {cure}")


def _is_set(request: Any, name: str) -> bool:
    return request.requests.get(name) not in (None, WARN)


def _is_undecided(request: Any, name: str) -> bool:
    """Whether the method takes this parameter, and has been told neither to ask nor to decline."""
    return name in request.requests and request.requests[name] is None


def _scorer(estimator: Any, scoring: Any) -> Any:
    """What holds the requests for scoring: a scorer, or the model if its ``score`` is used."""
    if scoring is None:
        return None if estimator is None else final_model(estimator)
    return scoring


def _scorer_sources(estimator: Any, scoring: Any) -> dict[str, str]:
    sources = _sources(_scorer(estimator, scoring), "score", _WEIGHTS)
    return {name: source for name, source in sources.items() if name not in (_OFFSET, _STRATA)}


def _sources(consumer: Any, method: str, *defaults: str) -> dict[str, str]:
    """For each parameter of a consumer's method, the name under which the search gets it."""
    requests = getattr(get_routing_for_object(consumer), method).requests if is_routing() else {}
    asked = dict.fromkeys(defaults, True)
    asked |= {name: alias for name, alias in requests.items() if alias is not None}
    return {name: name if alias is True else alias for name, alias in asked.items() if alias}


def _take(given: Params, sources: dict[str, str]) -> Params:
    return {name: given[source] for name, source in sources.items() if source in given}


def _not_none(given: Params) -> Params:
    """Splitters and scorers take no arrays that are on a GPU."""
    return {name: to_host(value) for name, value in given.items() if value is not None}
