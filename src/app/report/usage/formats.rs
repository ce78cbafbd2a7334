//! A usage report as a table, as JSON and as CSV.

use serde_json::{Map, Value, json};

use super::{Report, Row, date, unit};
use crate::app::report::text::{plain, safe, table};

/// With enough decimals to show a run of a few seconds.
pub fn hours_text(hours: f64) -> String {
    let decimals = match hours {
        0.0 | 1000.0.. => 0,
        1.0.. => 1,
        _ => 3,
    };
    format!("{hours:.decimals$}")
}

/// A spreadsheet takes other beginnings for a formula, a number or a date. A leading apostrophe keeps them text.
fn as_text(text: &str) -> String {
    let text = safe(text);
    if text.is_empty() || text.starts_with(char::is_alphabetic) {
        text
    } else {
        format!("'{text}")
    }
}

impl Report {
    pub fn table(&self) -> String {
        let head = self.by.iter().map(|one| one.name().to_uppercase());
        let head = head.chain(["RESOURCE", "HOURS", "LOST"].map(Into::into));
        let row = |row: &Row| {
            let keys = row.keys.iter();
            let keys = keys.map(|key| if key.is_empty() { "-" } else { key }.to_owned());
            let resource = match unit(&row.resource) {
                "" => row.resource.clone(),
                unit => format!("{} ({unit})", row.resource),
            };
            let cells = keys.chain([resource, hours_text(row.hours), hours_text(row.lost)]);
            cells.map(plain).collect()
        };
        let rows = self.rows.iter().map(row);
        table(&Vec::from_iter(
            [head.map(plain).collect()].into_iter().chain(rows),
        ))
    }

    pub fn json(&self) -> Value {
        let row = |row: &Row| {
            let keys = self.by.iter().zip(&row.keys);
            let keys = keys.map(|(one, key)| (one.name(), json!(key)));
            let rest = [
                ("resource", json!(row.resource)),
                ("unit", json!(unit(&row.resource))),
                ("hours", json!(row.hours)),
                ("lostHours", json!(row.lost)),
            ];
            Map::from_iter(
                keys.chain(rest)
                    .map(|(name, value)| (name.to_owned(), value)),
            )
        };
        json!({
            "from": date(self.scope.first_day),
            "to": date(self.scope.last_day),
            "usage": Vec::from_iter(self.rows.iter().map(row)),
        })
    }

    pub fn csv(&self) -> csv::Result<String> {
        let mut bytes = Vec::new();
        // A spreadsheet that splits at semicolons must not find a formula inside a name.
        let mut out = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(&mut bytes);
        let head = self.by.iter().map(|one| one.name());
        out.write_record(head.chain(["resource", "unit", "hours", "lostHours"]))?;
        for row in &self.rows {
            let keys = self.by.iter().zip(&row.keys).map(|(one, key)| match one {
                super::Dimension::Day => key.clone(),
                _ => as_text(key),
            });
            let resource = [as_text(&row.resource), unit(&row.resource).into()];
            let hours = [row.hours, row.lost].map(|hours| hours.to_string());
            out.write_record(keys.chain(resource).chain(hours))?;
        }
        out.flush()?;
        drop(out);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
