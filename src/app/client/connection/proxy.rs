//! Chooses the proxy by kubectl's rules.
//!
//! kube's choice differs: it applies NO_PROXY to the kubeconfig's own proxy, uses a proxy for a cluster on this
//! machine, does not exempt the subdomains of a name in NO_PROXY, and fails on a trailing comma there.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use super::error::ConnectError;

/// `own` is the cluster's `proxy-url`. `variable` looks up an environment variable, and skips an empty one.
pub fn choose(
    own: Option<&str>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, ConnectError> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let (name, default_port) = match server.scheme_str() {
        Some("https") => ("HTTPS_PROXY", 443),
        _ => ("HTTP_PROXY", 80),
    };
    let host = server
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']'])
        .to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let exempt = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct = is_local
        || exempt
            .split(',')
            .any(|entry| exempts(entry.trim(), &host, port));
    let (origin, url) = match (own, either_case(name)) {
        (Some(own), _) => ("the kubeconfig's proxy-url", own.to_owned()),
        (None, Some(url)) if !is_direct && url.contains("://") => (name, url),
        (None, Some(address)) if !is_direct => (name, format!("http://{address}")),
        _ => return Ok(None),
    };
    parse(&url).map(Some).ok_or(ConnectError::Proxy { origin })
}

fn parse(url: &str) -> Option<Uri> {
    let (scheme, rest) = url.split_once("://")?;
    let default_port = match scheme {
        "http" => 80,
        "https" => 443,
        "socks5" | "socks5h" => 1080,
        _ => return None,
    };
    let (login, address) = match rest.rsplit_once('@') {
        // Such a character would make a part of the login look like the host.
        Some((login, _)) if login.contains(['/', '?', '#']) => return None,
        // kube would end the password at its first @.
        Some((login, address)) => (login.replace('@', "%40") + "@", address),
        None => (String::new(), rest),
    };
    let address: Uri = format!("{scheme}://{address}").parse().ok()?;
    let (host, port) = (address.host()?, address.port_u16().unwrap_or(default_port));
    format!("{scheme}://{login}{host}:{port}").parse().ok()
}

/// Whether one entry of NO_PROXY covers the server.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        Some(_) if entry.parse::<IpAddr>().is_ok() => entry,
        Some((name, only)) if only.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        _ if entry == "*" => true,
        (Some(address), _) => name.parse() == Ok(address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| {
            let found = variables.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| value.to_string())
        };
        let proxy = choose(None, &server.parse().unwrap(), variable);
        proxy.unwrap().map(|url| url.to_string())
    }

    /// The e2e tests cannot compare names with kubectl, since an exempt name would be looked up.
    #[test]
    fn no_proxy_exempts_domains_addresses_and_networks() {
        for (server, list, is_exempt) in [
            ("api.corp.test", "corp.test", true),
            ("corp.test", "other.test, CORP.test,", true),
            ("api.corp.test", "*.corp.test", true),
            ("api.corp.test", "other.test,*", true),
            ("api.corp.test", ".corp.test:443", true),
            ("corp.test", ".corp.test", false),
            ("mycorp.test", "corp.test,", false),
            ("corp.test:6443", "corp.test:443", false),
            ("192.0.2.1", "192.0.2.0/24", true),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1", "2.1,198.51.100.0/24", false),
            ("[2001:db8::1]", "2001:db8::1", true),
            ("[2001:db8::1]", "[2001:db8::1]:443", true),
            ("[2001:db8::1]", "2001:db8::/32", true),
            ("localhost", "", true),
            ("[::1]:6443", "", true),
        ] {
            let variables = [("HTTPS_PROXY", "proxy.test"), ("no_proxy", list)];
            let proxy = chosen(&format!("https://{server}"), &variables);
            assert_eq!(proxy.is_none(), is_exempt, "{server} with {list}");
        }
    }

    #[test]
    fn the_servers_scheme_chooses_the_variable() {
        let variables = [
            ("HTTPS_PROXY", "socks5://one.test"),
            ("http_proxy", "two.test:3128"),
        ];
        assert_eq!(
            chosen("https://api.test", &variables).unwrap(),
            "socks5://one.test:1080/"
        );
        assert_eq!(
            chosen("http://api.test", &variables).unwrap(),
            "http://two.test:3128/"
        );
    }

    #[test]
    fn a_password_is_never_taken_for_the_proxys_host() {
        assert_eq!(parse("http://jo:12/34@proxy.test"), None);
    }
}
