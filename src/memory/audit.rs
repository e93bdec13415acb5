//! Recounts managed memory from the table of page holders up.

use super::ManagedMemory;
use crate::audit::Audit;

impl ManagedMemory {
    pub fn audit(&self, audit: &mut Audit) {
        let books = self.books();
        let mut pages = audit.count_holders("page", books.free_list.holders(), books.free_list.free());
        for (key, owner) in &books.owners {
            let counted = pages.remove(&(key as u32)).unwrap_or(0);
            audit.expect(format_args!("pages of owner {:?}", owner.name), owner.pages, counted);
        }
        audit.expect(format_args!("pages of owners that are gone"), 0, pages.values().sum());

        let mut assigned_bytes = 0;
        let mut listed_owners = 0;
        for (key, slot) in &books.slots {
            let used = books.owners_of(key).map(|(_, owner)| owner.used.bytes).sum();
            audit.expect(format_args!("bytes used in slot {:?}", slot.name), slot.used.bytes, used);
            let page_bytes = books.pages_of(key) * books.page_bytes;
            let excess = page_bytes.saturating_sub(slot.total_bytes);
            audit.expect(format_args!("bytes of pages beyond slot {:?}", slot.name), 0, excess);
            assigned_bytes += if slot.closed { page_bytes } else { slot.total_bytes };
            listed_owners += slot.owners.len() as u64;
        }
        audit.expect(format_args!("owners"), books.owners.len() as u64, listed_owners);
        audit.expect(
            format_args!("managed bytes"),
            self.total_bytes,
            books.unassigned_bytes + assigned_bytes,
        );
    }
}
