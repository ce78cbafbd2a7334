//! `auth-provider: oidc`.

use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use super::mocks::{Request, id_token, serve};
use super::*;

/// Starts an issuer that accepts each refresh token once: `s3cret-0`, then `s3cret-1`. The nth renewal gives an ID token
/// of the user `oidc:renewed-n`. Returns the fields of a user who has this ID token and the first refresh token.
fn user_of_new_issuer(token: String) -> Value {
    let renewals = AtomicU32::new(0);
    let address = serve(move |mut stream| {
        let (request, done) = (Request::read(&stream)?, renewals.load(Ordering::SeqCst));
        let (status, body) = if request
            .line
            .starts_with("GET /.well-known/openid-configuration")
        {
            (
                200,
                json!({"token_endpoint": format!("http://{}/token", stream.local_addr()?)}),
            )
        } else if request
            .body
            .contains(&format!("refresh_token=s3cret-{done}"))
        {
            let next = renewals.fetch_add(1, Ordering::SeqCst) + 1;
            let token = id_token(&format!("renewed-{next}"), 600);
            (
                200,
                json!({"access_token": "unused", "id_token": token, "refresh_token": format!("s3cret-{next}")}),
            )
        } else {
            (
                400,
                json!({"error": "invalid_grant", "error_description": request.body}),
            )
        };
        write!(
            stream,
            "HTTP/1.0 {status} -\r\nContent-Type: application/json\r\n\r\n{body}"
        )
    });
    let config = json!({
        "idp-issuer-url": format!("http://{address}"),
        "client-id": "lab",
        "id-token": token,
        "refresh-token": "s3cret-0",
    });
    json!({"auth-provider": {"name": "oidc", "config": config}})
}

#[test]
fn a_valid_id_token_is_used_as_it_is_unless_a_token_is_given() {
    let m = Machine::new();
    m.set_user(user_of_new_issuer(id_token("jo", 600)));
    m.both_reach("PATH=", "oidc:jo in one at first");
    m.both_reach(&format!("--token={}", m.bob), "bob in one at first");
    m.set_user(json!({"auth-provider": {"name": "gcp"}}));
    m.both_refuse("", &["\"gcp\" is not supported", "exec plug-in"]);
}

#[test]
fn an_expired_id_token_is_renewed_and_stored_in_the_file_that_holds_the_user() {
    let m = Machine::new();
    let line = "KUBECONFIG=missing:.kube/config:users --context=two --user=jo";
    let (before, expected) = (m.read(DEFAULT), "oidc:renewed-1 in two at second");
    for run in [Machine::of_kubectl, Machine::of_muster] {
        m.write(
            "users",
            json!({"users": [{"name": "jo", "user": user_of_new_issuer(id_token("jo", -60))}]}),
        );
        let (arrival, ran) = run(&m, line);
        assert_eq!(arrival.expect(&ran.err).summary(), expected);
        assert_mentions(m.read("users"), &["refresh-token: s3cret-1"]);
        assert_eq!(m.read(DEFAULT), before);
    }
    m.both_reach(line, expected);
}

#[test]
fn a_renewal_that_fails_gives_the_issuers_reason_without_the_token() {
    let m = Machine::new();
    let user = user_of_new_issuer(id_token("jo", -60));
    m.set_user(user.set("auth-provider.config.refresh-token", "s3cret-used"));
    m.both_refuse("", &["OIDC token has expired", "invalid_grant"]);
    assert_mentions(
        m.muster("list PATH=/nowhere", "").err,
        &["cannot run kubectl"],
    );
}

#[test]
fn an_id_token_that_expires_under_the_dashboard_is_renewed_for_the_same_user() {
    let m = Machine::new();
    // A token is renewed ten seconds before its end.
    m.set_user(user_of_new_issuer(id_token("jo", 12)));
    let _dashboard = m.start("ui --port=0 -n one");
    m.until_request("a watch", |request| request.line.contains("watch=true"));
    m.t.lab.wait("a switch of the context", || {
        let mut switch = m.command(m.path("bin/kubectl"), "config use-context two");
        let ran = Ran::of(switch.spawn().unwrap(), "");
        // It fails while a renewal has the file locked.
        (ran.code == 0).then_some(()).ok_or(ran.err)
    });
    m.until_request("the dashboard's use of the new token", |request| {
        request.header("impersonate-user") == "oidc:renewed-1"
            && !request.header("user-agent").contains("kubectl")
    });
    assert!(m.second.take().is_empty());
}
