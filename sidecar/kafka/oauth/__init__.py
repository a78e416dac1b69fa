"""Access tokens for Kafka's OAUTHBEARER, from an OIDC provider or from Amazon MSK's IAM."""
