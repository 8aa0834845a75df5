//! Slurm's short forms for lists of hosts and of counts.

use super::limits::{MAX_HOSTS, MAX_NAME};

/// Splits a list at the commas outside brackets.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    list.split(move |c| {
        inside = (inside || c == '[') && c != ']';
        c == ',' && !inside
    })
    .map(str::trim)
}

/// Expands `r[1-2]n[1,3]`. Numbers keep the width of their range's first one.
pub fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let too_many = || format!("{pattern:?} names more than the limit of {MAX_HOSTS} hosts");
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((prefix, tail)) = rest.split_once('[') {
        let (ranges, tail) =
            tail.split_once(']').ok_or_else(|| format!("{pattern:?} has a `[` with no `]`"))?;
        let mut numbers = Vec::new();
        for range in ranges.split(',').map(str::trim) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (Some(from), Some(to)) = (number(first), number(last)) else {
                return Err(format!("{range:?} in {pattern:?} is not a number or a range such as 01-16"));
            };
            if from > to {
                return Err(format!("the range {range} in {pattern:?} runs backwards"));
            }
            if (to - from).saturating_add(numbers.len() as u64) >= (MAX_HOSTS / names.len()) as u64 {
                return Err(too_many());
            }
            if last.parse::<u64>().is_err() {
                return Err(format!("the number {last} in {pattern:?} is too large"));
            }
            numbers.extend((from..=to).map(|number| format!("{number:0width$}", width = first.len())));
        }
        check_length(names[0].len() + prefix.len() + numbers[0].len())?;
        names =
            names.iter().flat_map(|name| numbers.iter().map(move |n| format!("{name}{prefix}{n}"))).collect();
        rest = tail;
    }
    check_length(names[0].len() + rest.len())?;
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// Expands `2(x3),1`.
pub fn expand_counts(list: &str) -> Result<Vec<u32>, String> {
    let mut counts = Vec::new();
    for item in list.split(',').map(str::trim) {
        let (count, repeats) =
            item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        let (Some(count), Some(repeats)) =
            (number(count).and_then(|n| u32::try_from(n).ok()), number(repeats))
        else {
            return Err(format!("{item:?} is not a count such as 4 or 4(x2)"));
        };
        if repeats > (MAX_HOSTS - counts.len()) as u64 {
            return Err(format!("{item:?} counts more than the limit of {MAX_HOSTS} hosts"));
        }
        counts.extend(std::iter::repeat_n(count, repeats as usize));
    }
    Ok(counts)
}

fn check_length(len: usize) -> Result<(), String> {
    if len > MAX_NAME {
        Err(format!("a host name is longer than the limit of {MAX_NAME} bytes"))
    } else {
        Ok(())
    }
}

fn number(text: &str) -> Option<u64> {
    let digits = (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    digits.then(|| text.parse().unwrap_or(u64::MAX))
}
