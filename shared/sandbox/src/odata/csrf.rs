//! A gateway's protection against cross-site request forgery.

use super::Call;
use crate::Reply;

const HEADER: &str = "x-csrf-token";

impl Call<'_> {
    /// A read that asks gets a token, which is good only together with its session's cookies.
    pub(crate) fn answer_behind_csrf(&self, path: &[&str]) -> Reply {
        let Some(session) = self.options.csrf_session else { return self.answer(path) };
        let token = format!("sandbox-csrf-{session}==");
        let cookies = [format!("SAP_SESSIONID_ERP_100=session-{session}"), "sap-usercontext=sap-client=100".into()];
        let sent = self.request.header(HEADER).unwrap_or_default();
        if matches!(self.request.method.as_str(), "GET" | "HEAD") {
            let reply = self.answer(path);
            if !sent.eq_ignore_ascii_case("fetch") {
                return reply;
            }
            let with_cookie = |reply: Reply, cookie: &String| reply.header("set-cookie", format!("{cookie}; path=/"));
            return cookies.iter().fold(reply.header(HEADER, token), with_cookie);
        }
        let jar: Vec<_> = self.request.header("cookie").unwrap_or_default().split(';').map(str::trim).collect();
        if sent == token && cookies.iter().all(|cookie| jar.contains(&cookie.as_str())) {
            return self.answer(path);
        }
        Reply::new(403, "text/plain", "CSRF token validation failed").header(HEADER, "Required")
    }
}
