//! S3's wire format, with the bucket in the path.

use std::collections::{BTreeMap, HashMap};

use axum::body::Bytes;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use super::aws::Access;

const ETAG: (&str, &str) = ("etag", "\"1\"");

pub(super) fn answer(
    objects: &mut BTreeMap<String, Bytes>,
    method: &Method,
    uri: &Uri,
    range: Option<&str>,
    body: Bytes,
    accesses: &mut Vec<Access>,
) -> Response {
    let (bucket, key) = uri.path()[1..].split_once('/').unwrap_or((&uri.path()[1..], ""));
    let query: HashMap<_, _> = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
    let on_object = |action: &str, key: &str| Access::new(action, format!("{bucket}.Arn/{key}"));
    let listing = Access::new("s3:ListBucket", format!("{bucket}.Arn"));
    match method.as_str() {
        "PUT" if query.is_empty() => {
            accesses.push(on_object("s3:PutObject", key));
            objects.insert(key.into(), body);
            [ETAG].into_response()
        }
        "GET" if query.is_empty() => {
            // Without the right to list, a missing key gives 403, which would look like a fault of the role.
            accesses.extend([on_object("s3:GetObject", key), listing]);
            objects.get(key).map_or(StatusCode::NOT_FOUND.into_response(), |content| read(content, range))
        }
        "GET" if query.contains_key("list-type") => {
            accesses.push(listing);
            let entry = |key| {
                format!(
                    "<Contents><Key>{key}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
                )
            };
            let entries: String = objects.keys().filter(|key| key.starts_with(&*query["prefix"])).map(entry).collect();
            format!("<ListBucketResult>{entries}</ListBucketResult>").into_response()
        }
        "POST" if query.contains_key("delete") => {
            let mut deleted = String::new();
            for part in str::from_utf8(&body).unwrap().split("<Key>").skip(1) {
                let key = part.split('<').next().unwrap();
                accesses.push(on_object("s3:DeleteObject", key));
                objects.remove(key);
                deleted += &format!("<Deleted><Key>{key}</Key></Deleted>");
            }
            format!("<DeleteResult>{deleted}</DeleteResult>").into_response()
        }
        // Multipart uploads end up here. They would need s3:AbortMultipartUpload and a lifecycle rule.
        _ => {
            accesses.push(Access::new(&format!("{method} {uri}"), "unknown to the stand-in"));
            StatusCode::BAD_REQUEST.into_response()
        }
    }
}

fn read(content: &Bytes, range: Option<&str>) -> Response {
    let headers = [ETAG, ("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")];
    let Some((first, last)) = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-')) else {
        return (headers, content.clone()).into_response();
    };
    let (size, last) = (content.len(), last.parse::<usize>().unwrap());
    let (first, last) =
        first.parse().map_or((size.saturating_sub(last), size - 1), |first| (first, last.min(size - 1)));
    let span = [("content-range", format!("bytes {first}-{last}/{size}"))];
    (StatusCode::PARTIAL_CONTENT, headers, span, content.slice(first..=last)).into_response()
}
