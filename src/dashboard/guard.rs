//! Who may talk to the dashboard, and what its page may do.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::util::secret;

const SECRET_HEADER: &str = "x-dashboard-secret";
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, a browser may call the page's own origin `null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Guard {
    hosts: [String; 2],
    secret: String,
}

impl Guard {
    pub fn new(port: u16, secret: String) -> Self {
        // Browsers leave out the default port.
        let port = if port == 80 { String::new() } else { format!(":{port}") };
        Self { hosts: ["127.0.0.1", "localhost"].map(|name| format!("{name}{port}")), secret }
    }
}

/// A page whose name was rebound to 127.0.0.1 cannot hide its Host, nor another site's page its Origin.
pub async fn require_own_page(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let sent = |name| headers.get(name);
    let host = guard.hosts.iter().find(|host| sent(header::HOST).is_some_and(|sent| sent == *host));
    let is_own = host
        .is_some_and(|host| sent(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}")));
    let mut response = if is_own {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "only the dashboard's own page may ask; use the address that it printed")
            .into_response()
    };
    let headers =
        HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

pub async fn require_secret(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    match request.headers().get(SECRET_HEADER) {
        Some(given) if secret::matches(given, &guard.secret) => next.run(request).await,
        _ => (StatusCode::UNAUTHORIZED, "the secret is wrong; use the address that `dashboard` printed")
            .into_response(),
    }
}
