//! `proxy-url` and the proxy variables.

use super::*;

/// Gives `first` the address 0.0.0.0. That reaches this machine with no lookup, but is not exempt as loopback is.
fn remote(m: &Machine) -> Value {
    let server = format!("https://0.0.0.0:{}", m.first.address.port());
    m.config().set(
        "clusters.0.cluster",
        json!({"server": server, "tls-server-name": "kubernetes"}),
    )
}

const DIRECT: &str = "admin in one at first";
const PROXIED: &str = "admin in one at first through CONNECT 0.0.0.0";

#[test]
fn the_environments_proxy_is_used_unless_the_server_is_local_or_exempt() {
    let m = Machine::new();
    let (proxy, port) = (m.proxy.address, m.first.address.port());
    m.both_reach(&format!("HTTPS_PROXY=http://{proxy}"), DIRECT);
    m.write(DEFAULT, remote(&m));
    for (variables, expected) in [
        (
            format!("HTTPS_PROXY=http://{proxy} https_proxy=socks5://{proxy}"),
            PROXIED,
        ),
        (
            format!("HTTPS_PROXY= https_proxy={proxy} NO_PROXY=,.corp.invalid,0.0.0.0:1,"),
            PROXIED,
        ),
        (format!("HTTP_PROXY={proxy} ALL_PROXY={proxy}"), DIRECT),
        (
            format!("HTTPS_PROXY={proxy} NO_PROXY=corp.invalid,0.0.0.0:{port}"),
            DIRECT,
        ),
        (format!("HTTPS_PROXY={proxy} no_proxy=0.0.0.0/8,"), DIRECT),
        (
            format!("HTTPS_PROXY={proxy} NO_PROXY=corp.invalid,*"),
            DIRECT,
        ),
    ] {
        m.both_reach(&variables, expected);
    }
}

#[test]
fn the_clusters_own_proxy_is_used_whatever_the_environment_says() {
    let m = Machine::new();
    let proxy = m.proxy.address;
    let set = |url: String| m.write(DEFAULT, m.config().set("clusters.1.cluster.proxy-url", url));
    let line = format!("--cluster=second NO_PROXY=* HTTPS_PROXY=http://other@{proxy}");
    set(format!("http://{proxy}"));
    m.both_reach(&line, "admin in one at first through CONNECT 127.0.0.1");
    set(format!("socks5://{proxy}"));
    m.both_reach(&line, "admin in one at first through SOCKS5");
    set(format!("ftp://jo:s3cret@{proxy}"));
    m.both_refuse(&line, &["proxy-url is not the URL of"]);
}

#[test]
fn a_proxy_gets_its_user_and_password_and_an_error_shows_neither() {
    let m = Machine::new();
    m.write(DEFAULT, remote(&m));
    let line = |login: &str| format!("HTTPS_PROXY=http://{login}@{}", m.proxy.address);
    m.both_reach(&line("jo:s3cret%2F@1"), &format!("{PROXIED} jo:s3cret/@1"));
    let through = format!("through the proxy http://{}", m.proxy.address);
    m.both_refuse(
        &line("jo:s3cret-old"),
        &[&through, "authorization required"],
    );
}
