//! Formats a summary as text or JSON. The labels and the keys are KvikIO's, since scripts read them.

use serde_json::{Map, Value, json};

use super::summary::{BACKENDS, RemoteTotals, Summary};

/// How much of a summary to format.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReportScope {
    Whole,
    RemoteOnly,
}

fn wall_ns(summary: &Summary) -> u64 {
    summary.end_ns.saturating_sub(summary.start_ns).max(0) as u64
}

fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// Formats a summary as one line of JSON.
pub(crate) fn json(summary: &Summary, part: ReportScope) -> String {
    let Summary { all, remote, .. } = summary;
    let counters = json!({
        "remote_size_probes": remote.size_probes, "remote_size_probing_ns": remote.size_probe_ns,
        "http_connections": remote.connections, "http_dns_ns": remote.dns_ns,
        "http_tcp_ns": remote.tcp_ns, "http_tls_ns": remote.tls_ns,
        "http_retries": remote.retries, "http_retry_backoff_ns": remote.backoff_ns,
    });
    if part == ReportScope::RemoteOnly {
        return counters.to_string();
    }
    let backends = BACKENDS.iter().zip(summary.backends).map(|(&name, one)| {
        let totals = json!({
            "num_ops": one.requests, "bytes_transferred": one.bytes,
            "total_duration_ns": one.duration_ns, "num_errors": one.failures,
        });
        (name.to_owned(), totals)
    });
    let unix =
        |time: i64| time.wrapping_sub(summary.anchor_ns).wrapping_add(summary.anchor_unix_ns);
    let whole = json!({
        "start_unix_ns": unix(summary.start_ns), "end_unix_ns": unix(summary.end_ns),
        "wall_ns": wall_ns(summary), "busy_ns": all.busy_ns, "total_duration_ns": all.duration_ns,
        "num_ops": all.requests, "num_reads": all.reads, "num_writes": all.writes,
        "num_errors": all.failures, "bytes_requested": all.bytes_requested,
        "bytes_transferred": all.bytes, "bytes_read": all.bytes_read, "bytes_written": all.bytes_written,
        "busy_bytes_per_sec": 1e9 * ratio(all.bytes, all.busy_ns),
        "busy_fraction": ratio(all.busy_ns, wall_ns(summary)),
        "mean_duration_ns": all.duration_ns.checked_div(all.requests).unwrap_or(0),
        "counters": counters, "by_backend": Value::Object(backends.collect::<Map<_, _>>()),
    });
    whole.to_string()
}

/// Formats `amount` in the largest unit that keeps it at least 1. Each unit is `step` times the last.
fn scaled(mut amount: f64, step: f64, units: &[&str]) -> String {
    let mut units = units.iter().peekable();
    let mut unit = units.next().expect("there is a smallest");
    while let Some(larger) = units.next_if(|_| amount >= step) {
        (amount, unit) = (amount / step, larger);
    }
    let decimals = if amount.fract() == 0.0 { 0 } else { 2 };
    format!("{amount:.decimals$} {unit}")
}

fn time(nanoseconds: u64) -> String {
    let units: &[_] = if nanoseconds == 0 { &["s"] } else { &["ns", "us", "ms", "s"] };
    scaled(nanoseconds as f64, 1e3, units)
}

fn size(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

fn rate(bytes: u64, nanoseconds: u64) -> String {
    scaled(1e9 * ratio(bytes, nanoseconds), 1e3, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

fn row(label: &str, text: String) -> String {
    format!("  {label:<21}{text}\n")
}

/// Formats a summary as a table. Backends and network rows with no events need `shows_unused`.
pub(crate) fn report(summary: &Summary, part: ReportScope, shows_unused: bool) -> String {
    let remote = remote_rows(&summary.remote, shows_unused);
    if part == ReportScope::RemoteOnly {
        return remote;
    }
    let (all, wall) = (summary.all, wall_ns(summary));
    let [moved, requested, read, written] =
        [all.bytes, all.bytes_requested, all.bytes_read, all.bytes_written].map(size);
    let percent = 100.0 * ratio(all.busy_ns, wall);
    let totals = [
        row("wall time", time(wall)),
        row("busy time", format!("{} ({percent:.2} % of the wall time)", time(all.busy_ns))),
        row("busy bandwidth", rate(all.bytes, all.busy_ns)),
        row("operations", format!("{} ({} read, {} write)", all.requests, all.reads, all.writes)),
        row("mean duration", time(all.duration_ns.checked_div(all.requests).unwrap_or(0))),
        row("bytes", format!("{moved} of {requested} requested ({read} read, {written} written)")),
        row("errors", all.failures.to_string()),
    ];
    let backends =
        BACKENDS.iter().zip(summary.backends).filter(|(_, one)| shows_unused || one.requests > 0);
    let backends = backends.map(|(name, one)| {
        let (bytes, took, rate) =
            (size(one.bytes), time(one.duration_ns), rate(one.bytes, one.duration_ns));
        let text = match (one.requests, one.failures) {
            (0, _) => "unused".into(),
            (count, 0) => format!("{bytes} in {count} ops, {took}, {rate}"),
            (count, failed) => format!("{bytes} in {count} ops, {took}, {rate}, {failed} failed"),
        };
        row(&format!("backend {name}"), text)
    });
    format!("KvikIO I/O summary\n{}{}{remote}", totals.concat(), backends.collect::<String>())
}

fn remote_rows(remote: &RemoteTotals, shows_unused: bool) -> String {
    let [probing, dns, tcp, tls, backoff] =
        [remote.size_probe_ns, remote.dns_ns, remote.tcp_ns, remote.tls_ns, remote.backoff_ns]
            .map(time);
    let handshakes = format!("connections, {dns} dns, {tcp} tcp, {tls} tls");
    let rows = [
        ("http size probes", remote.size_probes, format!("probes, {probing}")),
        ("http handshake", remote.connections, handshakes),
        ("http retries", remote.retries, format!("retries, {backoff} backoff")),
    ];
    let shown = rows.into_iter().filter(|&(_, count, _)| shows_unused || count > 0);
    shown.map(|(label, count, text)| row(label, format!("{count} {text}"))).collect()
}
