"""The three ways to run the join (live on Kafka, embedded, and over files), and the HTTP server beside them."""
