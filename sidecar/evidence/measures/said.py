"""What each model said of each decision: the recommendation that the policy used, and its shadows."""

# A variant is a score for some other input, such as a twin, and is left out.
_SHADOWS = "[o FOR o IN other_recommendations IF o.variant IS NULL]"
_MAY_REPEAT = """CASE coalesce(len(shadows), 0) WHEN 0 THEN false
    WHEN 1 THEN shadows[1].model_version IS NOT DISTINCT FROM model_version
    ELSE list_unique(list_prepend(model_version, [o.model_version FOR o IN shadows])) <= len(shadows) END"""


def said(label: str, live: str, shadow: str, first_of: str, where: str = "true") -> str:
    """SQL for the rows, with `line` and the columns `label` of the cohort.

    `live` adds the columns of the recommendation that was used, and `shadow` the same of another, which is `o`. Where a
    version spoke twice of a decision, the window `first_of` picks one. It is slow, so it sees only such decisions.
    """

    def rows(repeats: str) -> str:
        labels = f"(FROM (SELECT *, {_SHADOWS} AS shadows FROM cohort WHERE {where}) WHERE {repeats} ({_MAY_REPEAT}))"
        return f"""SELECT line, {label}, {live} FROM {labels} WHERE model_version IS NOT NULL
            UNION ALL SELECT line, {label}, {shadow} FROM (SELECT *, unnest(shadows) AS o FROM {labels})"""

    return f"({rows('NOT')} UNION ALL FROM ({rows('')}) QUALIFY row_number() OVER ({first_of}) = 1)"
