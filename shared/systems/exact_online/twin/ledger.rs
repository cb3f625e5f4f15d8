//! Ledger entries, and a division's first data.

use serde_json::{Value, json};

use super::{Books, merge, resource};

/// Where an entry is booked, which decides its webhook topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExactJournal {
    Cash,
    Bank,
    Purchase,
    Sales,
    General,
    /// Has no topic: only polling finds its lines.
    Stock,
}

/// Each with its code, the `Type` of its lines, and its topic.
const JOURNALS: [(ExactJournal, &str, u32, Option<&str>); 6] = [
    (ExactJournal::Cash, "10", 40, Some("CashEntries")),
    (ExactJournal::Bank, "20", 40, Some("BankEntries")),
    (ExactJournal::Purchase, "60", 30, Some("PurchaseEntries")),
    (ExactJournal::Sales, "70", 20, Some("SalesEntries")),
    (ExactJournal::General, "90", 90, Some("GeneralJournalEntries")),
    (ExactJournal::Stock, "95", 120, None),
];

/// Code, description, balance side, balance type and `Type`.
const CHART: [(&str, &str, &str, &str, u32); 5] = [
    ("1100", "Bank", "D", "B", 12),
    ("1300", "Debtors", "D", "B", 20),
    ("1500", "VAT payable", "C", "B", 24),
    ("3000", "Stock", "D", "B", 40),
    ("8000", "Revenue", "C", "W", 110),
];

pub(super) fn topic(line: &Value) -> Option<&'static str> {
    JOURNALS.iter().find(|(_, code, ..)| line["JournalCode"] == *code)?.3
}

impl Books {
    /// Returns the stored lines, and queues no event.
    pub(super) fn book(&mut self, journal: ExactJournal, lines: Vec<Value>) -> Vec<Value> {
        let (_, code, kind, _) = JOURNALS.iter().find(|(own, ..)| *own == journal).expect("all journals are listed");
        let today = self.wall_clock().date();
        let entry = json!({
            "EntryID": self.new_guid(), "EntryNumber": self.new_number(), "JournalCode": code, "Type": kind,
            "Date": today.to_string(), "FinancialYear": today.year(), "FinancialPeriod": today.month(),
            "Status": 20, "Currency": "EUR",
        });
        let store = |(number, fields): (usize, Value)| {
            let mut line = entry.clone();
            merge(&mut line, json!({"LineNumber": number, "AmountFC": fields["AmountDC"]}));
            merge(&mut line, fields);
            self.store(resource("TransactionLines"), line)
        };
        lines.into_iter().enumerate().map(store).collect()
    }

    pub(super) fn seed(&mut self, accounts: usize, entries: usize) {
        for (journal, code, ..) in JOURNALS {
            let fields = json!({"Code": code, "Description": format!("{journal:?}"), "Currency": "EUR"});
            self.store(resource("Journals"), fields);
        }
        let [_, debtors, vat, _, revenue] = CHART.map(|(code, description, side, balance, kind)| {
            let fields = json!({
                "Code": code, "Description": description, "BalanceSide": side, "BalanceType": balance, "Type": kind,
                "IsBlocked": false,
            });
            self.store(resource("GLAccounts"), fields)
        });
        let customer = |n| {
            let fields = json!({
                "Code": format!("{}", 1000 + n), "Name": format!("Customer {n}"), "Status": "C", "Country": "NL",
                "Email": format!("customer{n}@example.org"), "City": "Delft", "Blocked": false, "IsCompetitor": 0,
            });
            self.store(resource("Accounts"), fields)
        };
        let customers: Vec<_> = (1..=accounts).map(customer).collect();
        for n in 0..entries {
            let customer = customers.get(n % accounts.max(1)).unwrap_or(&Value::Null);
            let line = |ledger: &Value, sign: &str, cents: usize| {
                json!({
                    "GLAccount": ledger["ID"], "GLAccountCode": ledger["Code"], "Account": customer["ID"],
                    "AccountName": customer["Name"], "Description": format!("Invoice {}", n + 1),
                    "AmountDC": format!("{sign}{}.{:02}", cents / 100, cents % 100),
                })
            };
            let net = 100 + n * 37 % 900;
            let lines = vec![line(&debtors, "", net * 121), line(&revenue, "-", net * 100), line(&vat, "-", net * 21)];
            self.book(ExactJournal::Sales, lines);
        }
    }
}
