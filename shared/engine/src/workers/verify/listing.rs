//! Reads the target's pages, and keeps its records by id.

use erpsync_core::connector::Page;

use super::progress::{Pile, Step};
use super::{Interruption, Verifier};
use crate::base::{Key, Result, Row, Value};
use crate::records::{Finding, RecordState};
use crate::workers::pager::Pager;

impl Verifier<'_, '_> {
    pub(super) async fn list(&mut self, cursor: Option<Value>, rechecks: bool) -> Result<(), Interruption> {
        let is_needed = !self.reader.gets() || (self.is_whole() && !rechecks);
        if let Some(listing) = self.reader.listing().filter(|_| is_needed) {
            let mut pager = Pager::new(listing, None);
            let listed = self.take_pages(&mut pager, cursor, rechecks).await;
            pager.close().await;
            listed?;
        }
        self.sheet.enter(if rechecks { Step::Rechecking { after: None } } else { Step::Mapping { after: None } }).await
    }

    async fn take_pages(
        &mut self,
        pager: &mut Pager,
        mut cursor: Option<Value>,
        rechecks: bool,
    ) -> Result<(), Interruption> {
        loop {
            let slice = self.slice;
            let page = pager.page(cursor.as_ref(), || !slice.out_of_time()).await.map_err(Interruption::Target)?;
            self.take_page(&page, !rechecks && self.is_whole())?;
            cursor = page.next;
            if cursor.is_none() {
                return Ok(());
            }
            self.sheet.reach(Step::Listing { cursor: cursor.clone(), rechecks }).await?;
        }
    }

    fn take_page(&mut self, page: &Page, is_counted: bool) -> Result<(), Interruption> {
        let ids: Vec<Result<Value, String>> = page.rows.iter().map(|json| self.reader.id_in(json)).collect();
        if let (0, Some(Err(cause))) = (self.sheet.progress.listed, ids.first())
            && ids.iter().all(Result::is_err)
        {
            return Err(Interruption::refused(format!("{}: {cause}", page.request)));
        }
        for (json, id) in page.rows.iter().zip(ids) {
            self.sheet.progress.listed += 1;
            match id {
                Ok(id) => self.sheet.push(Pile::Listed, Row::new(self.subject.sort_key(&id, None), json.clone())),
                Err(cause) if is_counted => {
                    let number = self.sheet.progress.listed;
                    let error = Some(format!("record {number} of the listing: {cause}"));
                    let finding = Finding { error, ..Finding::new(None, None, RecordState::Unknown) };
                    self.sheet.progress.report.counts.count(finding.state);
                    self.sheet.push_json(Pile::Extras, Key::new(number.to_string()), &finding);
                }
                Err(_) => {}
            }
        }
        Ok(())
    }
}
