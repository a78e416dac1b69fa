"""A label as one row of the `cohort` table: the ledger's typed columns, and those that follow from the settings.

Times are in UTC with no time zone. A name like `outcomes.source` is one part of a column of lists or structs.
"""


def named(columns: str, **parts: str) -> tuple[str, ...]:
    """`named("a b", c="x y")` is a, b, c.x and c.y."""
    return (*columns.split(), *(f"{column}.{name}" for column, names in parts.items() for name in names.split()))


OF_MEASURES = named(
    """decision_id case_id observation_state source traceable eligible ineligible decision_time window_end
    value value_text has_value model_derived sample_probability steps candidates undrawn_kinds attributes
    model model_version score scores recommended selected position propensity policy_id policy_version
    action action_reason overridden disagrees""",
    other_recommendations="model model_version score scores recommended variant event_time recorded_time",
    outcomes="event_id decision_id case_id source value corrects counted event_time recorded_time",
    readings="source sample_probability",
    routine="kind value sample_probability",
    independent="value sample_probability",
)
OF_THE_GATE = OF_MEASURES + named(
    "gaps rules threshold policy_digest recommendation_time recommendation_recorded_time",
    actions="action",
    readings="kind basis value model_derived",
    routine="basis",
    independent="source kind basis model_derived",
)
ALL = (*OF_THE_GATE, "features", "other_recommendations.shadow")
"""Audits, samples and reports also look at what the model was given."""

_REVEALS = "coalesce(getvariable('revealed_by'), candidates, [])"
# As in `rules.view`, the last step that either hides or reveals the outcome decides.
_BLOCKED = f"""coalesce(list_contains(getvariable('censored_by'), [s FOR s IN steps
    IF list_contains(getvariable('censored_by'), s) OR list_contains({_REVEALS}, s)][-1]),
    getvariable('revealed_by') IS NOT NULL)"""
"""Whether the actions hid the outcome, even if a review then gave the label a value."""
_BY_DRAW = """CASE WHEN sample_probability IS NULL THEN false
    WHEN list_has_any(undrawn_kinds, ['adjudicated', 'independent']) THEN false
    ELSE len(undrawn_kinds) = 0 OR blocked END"""
"""Whether a label has a value only because it was drawn.

Only such a label stands for others in a figure of all labels. One that had a routine value anyway stands for itself,
because those like it that were not drawn are in the figure too.
"""
# What a model said of a case is not an observation of it.
AS_COHORT = f"""* EXCLUDE (sequence, attributes, model_derived, sample_probability, steps, candidates, undrawn_kinds)
    REPLACE (if(model_derived, NULL, value) AS value, if(model_derived, NULL, value_text) AS value_text,
        has_value AND NOT model_derived AS has_value),
    sequence AS line, attributes AS attribute_entries,
    list_min([o.recorded_time FOR o IN outcomes]) AS first_outcome,
    observation_state <> 'immature' AS mature, 1 / coalesce(sample_probability, 1) AS weight,
    CASE WHEN independent IS NOT NULL THEN 1 / coalesce(independent.sample_probability, 1) END AS independent_weight,
    {_BLOCKED} AS blocked, {_BY_DRAW} AS by_draw, NULL::BIGINT AS shared_case"""
"""What to select from `OF_MEASURES` or more. It needs the target's two lists of actions as variables."""
AS_THEY_ARE = "* RENAME (sequence AS line)"
