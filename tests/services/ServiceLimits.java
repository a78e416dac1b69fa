import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The limits of two managed services, for topics whose names begin with "serverless" or "bounded". */
public class ServiceLimits implements CreateTopicPolicy, AlterConfigPolicy {
    static final Set<String> EDITABLE = Set.of(
        "cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.type", "retention.bytes", "retention.ms");
    static final Map<String, Long> LEAST = Map.of(
        "segment.ms", 14_400_000L, "segment.bytes", 52_428_800L, "max.compaction.lag.ms", 21_600_000L);

    public void validate(CreateTopicPolicy.RequestMetadata request) {
        check(request.topic(), request.configs());
    }

    public void validate(AlterConfigPolicy.RequestMetadata request) {
        check(request.resource().name(), request.configs());
    }

    static void check(String topic, Map<String, String> configs) {
        boolean serverless = topic.startsWith("serverless"), bounded = topic.startsWith("bounded");
        configs.forEach((key, value) -> {
            if (serverless && !EDITABLE.contains(key)
                || bounded && LEAST.containsKey(key) && Long.parseLong(value) < LEAST.get(key)
                || (serverless || bounded) && key.equals("max.message.bytes") && Long.parseLong(value) > 8 << 20) {
                throw new PolicyViolationException("not allowed");
            }
        });
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
