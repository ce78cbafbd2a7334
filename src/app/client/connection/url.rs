//! The URLs of API servers and proxies.

use http::Uri;

/// The URL without a user and a password, so that it can be printed.
pub fn without_userinfo(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority_end = rest.find('/').unwrap_or(rest.len());
    let start = rest[..authority_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}{}", &rest[start..])
}

pub fn server_url(server: &str) -> Option<Uri> {
    let server = without_userinfo(server);
    let scheme = if server.contains("://") {
        ""
    } else {
        "http://"
    };
    let url = format!("{scheme}{server}").parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
}
