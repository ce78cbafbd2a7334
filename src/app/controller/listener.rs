//! The socket on which probes and metrics are served.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

/// `[::]` takes connections of both families. Where the kernel has no IPv6, it stands for `0.0.0.0`.
pub fn listen(address: SocketAddr) -> io::Result<tokio::net::TcpListener> {
    let listener = with_fallback(address, TcpListener::bind)?;
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}

fn with_fallback<T>(
    address: SocketAddr,
    bind: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    match bind(address) {
        Err(cause)
            if address.ip() == Ipv6Addr::UNSPECIFIED
                && cause.kind() != io::ErrorKind::AddrInUse =>
        {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_address_for_all_interfaces_falls_back_to_ipv4() {
        let bound = |address: &str, ipv6_error: Option<io::ErrorKind>| {
            let bind = |own: SocketAddr| {
                ipv6_error
                    .filter(|_| own.is_ipv6())
                    .map_or(Ok(own), |kind| Err(kind.into()))
            };
            with_fallback(address.parse().unwrap(), bind)
                .ok()
                .map(|own| own.to_string())
        };
        assert_eq!(bound("[::]:80", None).unwrap(), "[::]:80");
        assert_eq!(
            bound("[::]:80", Some(io::ErrorKind::Unsupported)).unwrap(),
            "0.0.0.0:80"
        );
        assert_eq!(bound("[::]:80", Some(io::ErrorKind::AddrInUse)), None);
        assert_eq!(bound("[::1]:80", Some(io::ErrorKind::Unsupported)), None);
    }
}
