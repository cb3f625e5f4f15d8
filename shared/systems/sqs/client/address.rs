//! Which queue a URL names.

use std::fmt::{self, Display, Formatter};

use url::Url;

use erpsync_aws::Variables;

const AWS_DOMAINS: [&str; 4] = [".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"];
const ACCOUNT_DIGITS: usize = 12;
const NAME_BYTES: usize = 80;
const FIFO: &str = ".fifo";

const NO_QUEUE: &str =
    "`url` is not a queue's; write it as in `https://sqs.eu-west-1.amazonaws.com/123456789012/orders`";
const NOT_AT_AWS: &str = "`url` is not an address of SQS, as in `https://sqs.eu-west-1.amazonaws.com/123456789012/orders`; \
                          for an emulator, set AWS_ENDPOINT_URL";
const NO_REGION: &str = "`url` names no region, and AWS_REGION is not set";
const COMPUTED: &str = "a queue's `url` can hold no secret or other `${…}`; write it out";

#[derive(Clone, Debug)]
pub(super) struct Address {
    pub url: String,
    pub region: String,
    account: String,
    name: String,
}

impl Address {
    pub(super) fn parse(url: &str, variables: &Variables) -> Result<Self, &'static str> {
        // SQS's errors quote the queue's account and name, so a secret in them would not stay one.
        if url.contains("${") {
            return Err(COMPUTED);
        }
        let url = Url::parse(url.trim_end_matches('/')).map_err(|_| NO_QUEUE)?;
        let (host, path) = (url.host_str().unwrap_or_default(), Vec::from_iter(url.path().split('/').skip(1)));
        let [before @ .., account, name] = &path[..] else { return Err(NO_QUEUE) };
        if !is_account(account) || !is_name(name) || url.query().or(url.fragment()).is_some() {
            return Err(NO_QUEUE);
        }
        let region = if variables.optional("AWS_ENDPOINT_URL").is_some() {
            // Emulators have the region in the host, in the path, or nowhere.
            let in_path = before.iter().copied().find(|part| is_region(part));
            region_of(host).or(in_path).or(variables.optional("AWS_REGION")).ok_or(NO_REGION)?
        } else {
            let is_aws = before.is_empty() && AWS_DOMAINS.iter().any(|domain| host.ends_with(domain));
            region_of(host).filter(|_| is_aws).ok_or(NOT_AT_AWS)?
        };
        Ok(Self { url: url.to_string(), region: region.into(), account: (*account).into(), name: (*name).into() })
    }

    /// One queue has several URLs.
    pub(super) fn is_same_queue(&self, other: &Self) -> bool {
        (&self.region, &self.account, &self.name) == (&other.region, &other.account, &other.name)
    }

    pub(super) fn is_fifo(&self) -> bool {
        self.name.ends_with(FIFO)
    }
}

impl Display for Address {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "SQS queue `{}` of account {} in {}", self.name, self.account, self.region)
    }
}

fn region_of(host: &str) -> Option<&str> {
    match Vec::from_iter(host.split('.'))[..] {
        ["queue", "amazonaws", "com"] => Some("us-east-1"),
        ["sqs" | "sqs-fips", region, ..] | [region, "queue", ..] | [_, "sqs", region, "vpce", ..] => {
            is_region(region).then_some(region)
        }
        _ => None,
    }
}

/// Strict, because the SDK builds its host from it, and `sqs.s3-us-west-2.amazonaws.com` would be somebody's bucket.
fn is_region(text: &str) -> bool {
    let Some((words, number)) = text.rsplit_once('-') else { return false };
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    words.contains('-') && words.split('-').all(is_word) && number.parse::<u8>().is_ok()
}

fn is_account(text: &str) -> bool {
    text.len() == ACCOUNT_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_name(text: &str) -> bool {
    let stem = text.strip_suffix(FIFO).unwrap_or(text);
    let is_plain = stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    is_plain && !stem.is_empty() && text.len() <= NAME_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Address, &'static str> {
        let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Address::parse(url, &Variables(variables.collect()))
    }

    #[test]
    fn every_address_of_sqs_gives_its_own_region() {
        for (host, region) in [
            ("sqs.eu-west-1.amazonaws.com", "eu-west-1"),
            ("SQS.EU-WEST-1.AMAZONAWS.COM", "eu-west-1"),
            ("eu-west-1.queue.amazonaws.com", "eu-west-1"),
            ("queue.amazonaws.com", "us-east-1"),
            ("sqs-fips.us-east-2.amazonaws.com", "us-east-2"),
            ("sqs.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
            ("sqs.cn-north-1.amazonaws.com.cn", "cn-north-1"),
            ("sqs.eu-west-1.api.aws", "eu-west-1"),
            ("vpce-0a1-b2.sqs.eu-west-1.vpce.amazonaws.com", "eu-west-1"),
        ] {
            let url = format!("https://{host}/123456789012/Orders-nl.fifo/");
            let address = parse(&url, &[("AWS_REGION", "ap-south-1")]).unwrap();
            assert_eq!(address.to_string(), format!("SQS queue `Orders-nl.fifo` of account 123456789012 in {region}"));
            assert!(address.is_fifo() && address.url.ends_with("/123456789012/Orders-nl.fifo"));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for (url, expected) in [
            ("http://127.0.0.1:4566/000000000000/orders", NOT_AT_AWS),
            ("https://sqs.eu-west-1.amazonaws.com.example/123456789012/orders", NOT_AT_AWS),
            ("https://sqs.s3-us-west-2.amazonaws.com/123456789012/orders", NOT_AT_AWS),
            ("https://sqs.eu-west-1.amazonaws.com/more/123456789012/orders", NOT_AT_AWS),
            ("arn:aws:sqs:eu-west-1:123456789012:orders", NO_QUEUE),
            ("https://sqs.eu-west-1.amazonaws.com/orders", NO_QUEUE),
            ("https://sqs.eu-west-1.amazonaws.com/123456789012/%6frders", NO_QUEUE),
            ("https://sqs.eu-west-1.amazonaws.com/123456789012/orders?Action=PurgeQueue", NO_QUEUE),
            ("https://sqs.eu-west-1.amazonaws.com/${secrets.ACCOUNT}/orders", COMPUTED),
        ] {
            assert_eq!(parse(url, &[("AWS_REGION", "eu-west-1")]).unwrap_err(), expected, "{url}");
        }
    }

    #[test]
    fn an_emulator_has_the_region_in_its_url_or_in_the_environment() {
        let variables = [("AWS_ENDPOINT_URL", "http://127.0.0.1:4566"), ("AWS_REGION", "ap-south-1")];
        let plain = "http://127.0.0.1:4566/000000000000/orders";
        for (url, region) in [
            ("http://sqs.eu-west-1.localhost:4566/000000000000/orders", "eu-west-1"),
            ("http://127.0.0.1:4566/queue/eu-west-2/000000000000/orders", "eu-west-2"),
            (plain, "ap-south-1"),
        ] {
            assert_eq!(parse(url, &variables).unwrap().region, region);
        }
        assert_eq!(parse(plain, &variables[..1]).unwrap_err(), NO_REGION);
    }
}
