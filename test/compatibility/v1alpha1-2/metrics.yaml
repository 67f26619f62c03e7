sluice_requests_total: { type: counter, series: [{ type: pods }, { type: preview }] }
sluice_buffered_bytes: { type: gauge, series: [{}] }
sluice_open_connections: { type: gauge, series: [{}] }
sluice_connection_limits_total: { type: counter }
sluice_malformed_requests_total: { type: counter }
sluice_log_dropped_lines_total: { type: counter, series: [{}] }
