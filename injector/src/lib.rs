//! What to do to a call: the fault language, seeded decisions and the journal.
