//! `export` and `import`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use counterstore::ErrorKind;
use counterstore::transfer::{Export, Import, ImportError, Imported, LeftOut};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Done;
use crate::args::Restoring;
use crate::failure::Failure;
use crate::location::{Location, empty_store};
use crate::report::Report;
use crate::text::{PrintableJson, count};

const MAX_HEADER_BYTES: u64 = 4096;

pub(super) async fn export(location: Location, prefix: &str) -> Done {
    location.refuse_memory()?;
    // After a typo, an empty export would pass for a finished move.
    if let Some(path) = location.missing_directory()? {
        return Err(Failure::input(format!("there is no store at {path:?}")));
    }
    let export = async |store| {
        let output = progress("exporting", None).wrap_write(PrintableJson(io::stdout()));
        let exported = Export::new(store).prefix(prefix).write_to(output).await;
        exported.map_err(|error| Failure::new(&error, error.message()))
    };
    let exported = location.open(export).await?;
    let report =
        Report::new(&exported).text(format!("exported {}", count(exported.records, "record")));
    Ok(
        match left_out(
            "skipped",
            &exported.skipped,
            "that no store can take, such as Redis lists",
        ) {
            Some(skipped) => report.text(skipped),
            None => report,
        },
    )
}

pub(super) async fn import(location: Location, options: Restoring) -> Done {
    let Restoring {
        file,
        overwrite,
        dry_run,
    } = options;
    if !dry_run {
        location.refuse_memory()?;
    }
    let (input, length) = open_input(file.as_deref())?;
    let input = check_header(input).await?;
    let import = async |store| {
        let input = progress("importing", length).wrap_read(input);
        let import = Import::new(store).overwrite(overwrite).dry_run(dry_run);
        import
            .read_from(input)
            .await
            .map_err(|error| stopped(error, dry_run))
    };
    let imported = match dry_run {
        true => location.visit(import).await?,
        false => location.open(import).await?,
    };
    let report = Report::new(&imported).text(summary(&imported, dry_run));
    Ok(report.refused_unless(imported.conflicts.count == 0))
}

fn open_input(file: Option<&Path>) -> Result<(Box<dyn Read>, Option<u64>), Failure> {
    match file.filter(|path| *path != "-") {
        Some(path) => {
            let file = File::open(path)
                .map_err(|error| Failure::input(format!("cannot open {path:?}: {error}")))?;
            let metadata = file.metadata().ok().filter(|metadata| metadata.is_file());
            Ok((Box::new(file), metadata.map(|metadata| metadata.len())))
        }
        None if io::stdin().is_terminal() => Err(Failure::input(
            "name the export's file, or pipe the export in",
        )),
        None => Ok((Box::new(io::stdin()), None)),
    }
}

/// Refuses what is no export at all before a store is created for it. Returns the whole input.
async fn check_header(input: impl Read) -> Result<impl Read, Failure> {
    let (mut input, mut header) = (BufReader::new(input), Vec::new());
    (input
        .by_ref()
        .take(MAX_HEADER_BYTES)
        .read_until(b'\n', &mut header))
    .map_err(|error| Failure::input(format!("the input cannot be read: {error}")))?;
    match Import::new(empty_store().await?)
        .read_from(&header[..])
        .await
    {
        Err(error) if error.line == 1 => {
            Err(Failure::input(error.to_string()).after_importing(error.line, error.imported))
        }
        _ => Ok(io::Cursor::new(header).chain(input)),
    }
}

fn stopped(error: ImportError, dry_run: bool) -> Failure {
    let (line, so_far) = (error.line, summary(&error.imported, dry_run));
    let rest = match error.cause.kind() {
        _ if dry_run => "nothing was written".into(),
        ErrorKind::InvalidInput => format!("nothing from line {line} on was imported"),
        _ => format!("records from line {line} on may be missing"),
    };
    let message = format!("{error}\n{so_far}\n{rest}; it is safe to run the import again");
    Failure::new(&error.cause, &message).after_importing(line, error.imported)
}

fn summary(imported: &Imported, dry_run: bool) -> String {
    let Imported {
        stored,
        unchanged,
        expired,
        conflicts,
        ..
    } = imported;
    let verb = if dry_run { "would import" } else { "imported" };
    let stored = count(*stored, "record");
    let counts = format!("{verb} {stored} ({unchanged} already there, {expired} expired)");
    let why = "that the store holds with other contents, which --overwrite would replace";
    match left_out("left out", conflicts, why) {
        Some(conflicts) => format!("{counts}\n{conflicts}"),
        None => counts,
    }
}

fn left_out(verb: &str, keys: &LeftOut, why: &str) -> Option<String> {
    let examples: String = keys
        .examples
        .iter()
        .map(|key| format!("\n  {key:?}"))
        .collect();
    let more = match keys.count - keys.examples.len() as u64 {
        0 => String::new(),
        more => format!("\n  and {more} more"),
    };
    (keys.count > 0).then(|| format!("{verb} {} {why}:{examples}{more}", count(keys.count, "key")))
}

/// It shows only if standard error is a terminal.
fn progress(verb: &'static str, length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (
            ProgressBar::new(length),
            "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{msg}: {bytes} in {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    bar.with_style(style)
        .with_message(verb)
        .with_finish(ProgressFinish::AndClear)
}
