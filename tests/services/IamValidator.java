import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Lets the test broker take Amazon MSK's tokens, which are not JWTs, by asking identity.py about each. */
public class IamValidator implements AuthenticateCallbackHandler {
    record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    private URI checker;

    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {
        checker = URI.create((String) entries.get(0).getOptions().get("checker"));
    }

    public void handle(Callback[] callbacks) throws IOException {
        if (!(callbacks[0] instanceof OAuthBearerValidatorCallback callback)) return;
        var request = (HttpURLConnection) checker.toURL().openConnection();
        request.setDoOutput(true);
        request.getOutputStream().write(callback.tokenValue().getBytes());
        if (request.getResponseCode() == 200) {
            long expiresMs = Long.parseLong(new String(request.getInputStream().readAllBytes()));
            callback.token(new Token(callback.tokenValue(), Set.of(), expiresMs, "role", null));
        } else {
            callback.error("invalid_token", null, null);
        }
    }

    public void close() {}
}
