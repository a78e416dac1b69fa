"""Gets the topics ready before a worker starts."""

import logging

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError
from sidecar.kafka import topic_settings, topics
from sidecar.kafka.findings import Finding, Level
from sidecar.kafka.requirements import is_compacted
from sidecar.kafka.topic_ids import NOT_THERE, describe_topics
from sidecar.settings import Settings

_log = logging.getLogger(__name__)


def prepare_topics(admin: AdminClient, settings: Settings) -> None:
    """Create and alter what may be, and raise one error that names all that is still wrong."""
    kafka = settings.kafka
    wanted = topics.input_topics(kafka) + topics.own_topics(kafka)
    try:
        topics.ensure_topics(admin, kafka, wanted)
        findings = topic_settings.enforce(admin, wanted) + check_mapped_inputs(admin, settings)
    except KafkaException as error:
        raise SidecarError(f"cannot set up the topics on {kafka.bootstrap}: {error.args[0].str()}") from None
    for finding in findings:
        if finding.level is not Level.PROBLEM:
            _log.log(logging.INFO if finding.level is Level.OK else logging.WARNING, finding.text)
    if problems := [finding.text for finding in findings if finding.level is Level.PROBLEM]:
        raise SidecarError("; ".join(problems))


def check_mapped_inputs(admin: AdminClient, settings: Settings) -> list[Finding]:
    """They are somebody else's topics, and are never altered. One that is absent or hidden is passed over."""
    findings, inputs = [], _harmed_by_compaction(settings)
    for topic, answer in _compaction(admin, list(inputs)).items():
        if isinstance(answer, KafkaError):
            findings.append(topic_settings.unreadable(topic, answer))
        elif answer:
            accept = " and ".join(f"inputs.{name}.accept_compaction = true" for name in inputs[topic])
            text = (
                f"topic {topic} is compacted, so Kafka can remove messages before they are read, and labels would be "
                f"wrong. Give it cleanup.policy=delete, or, if only the last message of each key matters, set {accept}"
            )
            findings.append(Finding(Level.PROBLEM, text))
    return findings


def compacted_inputs(admin: AdminClient, settings: Settings) -> list[str]:
    """The input topics, native or mapped, that are compacted and may not be.

    One that is absent or hidden is passed over. If none is found and the settings of one cannot be read, it raises
    `KafkaException`.
    """
    native = [topic.name for topic in topics.input_topics(settings.kafka)]
    answers = _compaction(admin, [*native, *_harmed_by_compaction(settings)])
    compacted = sorted(topic for topic, answer in answers.items() if answer is True)
    for topic, answer in answers.items():
        if isinstance(answer, KafkaError) and not compacted:
            raise KafkaException(KafkaError(answer.code(), topic_settings.unreadable(topic, answer).text))
    return compacted


def _harmed_by_compaction(settings: Settings) -> dict[str, list[str]]:
    """The names of such inputs, by topic."""
    return {
        topic: harmed
        for topic, names in settings.input_topics().items()
        if (harmed := [name for name in names if not settings.inputs[name].may_be_compacted()])
    }


def _compaction(admin: AdminClient, names: list[str]) -> dict[str, bool | KafkaError]:
    """Whether each topic is compacted, or why that cannot be told. Those that are absent or hidden are left out."""
    answers: dict[str, bool | KafkaError] = {}
    for name, config in topic_settings.describe(admin, names).items():
        if isinstance(config, KafkaError):
            if config.code() not in NOT_THERE or name in describe_topics(admin, [name]):
                answers[name] = config
        elif (policy := topic_settings.value_of(config, "cleanup.policy")) is None:
            answers[name] = KafkaError(KafkaError.INVALID_CONFIG, "the cluster does not report cleanup.policy")
        else:
            answers[name] = is_compacted(policy)
    return answers
