//! GitHub Actions workflow commands, which mark problems on their lines of a pull request.

use std::io::{self, Write};

use super::prose::counted;
use super::{Report, visible};

/// GitHub shows ten errors of a step, and silently drops the rest.
const MOST_ERRORS: usize = 10;
const LONGEST_DETAILS: usize = 2000;
const LONGEST_TITLE: usize = 200;

/// Writes an error for each of the first problems.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut room = MOST_ERRORS;
    if let Some(caveat) = report.caveat() {
        writeln!(out, "::error title=cufault::{caveat}")?;
        room -= 1;
    }
    let problems = report.problems();
    for row in problems.iter().take(room) {
        let place = row
            .place()
            .map_or(String::new(), |(file, line)| format!("file={},line={line},", property(file)));
        let title =
            property(&visible::clip(&format!("{}: {}", row.word(), row.case), LONGEST_TITLE));
        let message = format!(
            "{}\n{}\n{}\nreplay: {}",
            visible::line(&row.test),
            row.finding(),
            visible::clip(&row.details(), LONGEST_DETAILS),
            visible::block(&row.replay)
        );
        writeln!(out, "::error {place}title={title}::{}", data(&message))?;
    }
    if problems.len() > room {
        let more = counted(problems.len() - room, "more problem");
        writeln!(out, "::notice title=cufault::The report has {more}.")?;
    }
    Ok(())
}

/// Text that is already visible, so holds no carriage return.
fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&visible::line(text)).replace(':', "%3A").replace(',', "%2C")
}
