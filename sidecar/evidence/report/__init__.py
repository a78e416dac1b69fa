"""One self-contained HTML page: the gate's verdict, the loop, the measures and the audit."""
