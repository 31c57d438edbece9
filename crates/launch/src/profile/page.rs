//! The page. It has no script and loads nothing, and all text from the program goes through [`escape`].

use rampion_profile::{Flow, bin_width};

use super::Subject;
use super::summary::{KINDS, gaps, scope};
use super::totals::{Split, Totals, Traffic};
use super::units::{bytes, counted, number, percent, share, time};

const HEAD: &str = r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

/// Under each kind of traffic's heading.
const NOTES: [&str; 3] = [
    "The messages that the program sent.",
    "Puts, gets and accumulates. The origin counts as the sender, whichever way the data went.",
    "What Rampion moved to carry out collectives, files and windows. Within a host, short collectives and reductions \
     mostly work in shared memory, and are not counted.",
];

/// From least to most. It darkens steadily, so it reads without colour.
const RAMP: [&str; 8] = ["#fbe6a2", "#f9c66b", "#f49d4c", "#e87246", "#cc4b55", "#a2346b", "#702672", "#3f1d63"];

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn write(totals: &Totals, subject: &Subject) -> String {
    let command = escape(&subject.command.chars().take(300).collect::<String>());
    let (style, scope) = (include_str!("page.css"), scope(totals, subject));
    let mut page = format!("{HEAD}\n<title>Profile of {command}</title>\n<style>\n{style}</style>\n");
    page += &format!("<h1>{command}</h1>\n<p>MPI profile: {scope}</p>\n");
    let alarms: Vec<_> = subject.verdict.map(str::to_owned).into_iter().chain(gaps(totals)).collect();
    if !alarms.is_empty() {
        page += &format!("<div class=alarm>{}</div>\n", escape(&alarms.join("\n")));
    }
    if totals.ranks.is_empty() {
        return page;
    }
    page += &(figures(totals) + &calls(totals) + &ranks(totals, subject));
    for (kind, traffic) in totals.traffic.iter().enumerate().filter(|(_, traffic)| !traffic.sizes.is_empty()) {
        let ((heading, noun), total) = (KINDS[kind], traffic.total());
        let (volume, count) = (bytes(total.bytes), counted(total.messages, noun));
        page += &format!("<h2>{heading}: {volume} in {count}</h2>\n<p>{}</p>\n", NOTES[kind]);
        let names = if kind == 0 { communicators(totals) } else { String::new() };
        page +=
            &format!("<div class=pair>{}<div>{}{names}</div></div>\n", heat_map(totals, traffic, noun), sizes(traffic));
    }
    page
}

fn parts(split: Split) -> [(&'static str, &'static str, f64); 3] {
    [
        ("outside", "outside MPI", split.outside),
        ("moving", "moving data", split.moving),
        ("waiting", "waiting", split.waiting),
    ]
}

fn figures(totals: &Totals) -> String {
    let (mean, (rank, slowest)) = (totals.mean(), totals.slowest(1)[0]);
    let figure = |(class, words, part)| {
        format!("<div><b>{}</b><i class='key {class}'></i>{words}</div>", percent(part, mean.total()))
    };
    let (figures, ratio) = (parts(mean).map(figure).concat(), share(slowest.outside, mean.outside) / 100.0);
    format!("<div class=figures>{figures}<div><b>{ratio:.2}&times;</b>the mean work, on rank {rank}</div></div>\n")
}

/// Each row has its cells, and a bar in which the longest row fills the column.
fn table<const N: usize>(class: &str, headings: [&str; N], rows: Vec<([String; N], Split)>) -> String {
    let longest = rows.iter().map(|(_, bar)| bar.total()).fold(0.0, f64::max);
    let mut text = format!("<table class={class}><tr><th>{}<th>", headings.join("<th>"));
    for (cells, bar) in rows {
        let piece = |(class, _, part)| format!("<i class={class} style='width:{:.2}%'></i>", share(part, longest));
        let (cells, bar) = (cells.map(|cell| escape(&cell)).join("<td>"), parts(bar).map(piece).concat());
        text += &format!("\n<tr><td>{cells}<td><div class=bar>{bar}</div>");
    }
    text + "</table>\n"
}

fn calls(totals: &Totals) -> String {
    let (run, ranks) = (totals.mean().total(), totals.ranks.len() as f64);
    let rows = totals.calls().into_iter().map(|(name, call)| {
        let (each, (most, rank)) = (call.split.total() / ranks, call.most);
        let (waiting, most) = (percent(call.split.waiting, call.split.total()), time(most as f64));
        ([name.into(), number(call.count), time(each), percent(each, run), waiting, most, rank.to_string()], call.split)
    });
    let (headings, mut rows) =
        (["Call", "Calls", "Per rank", "Of run", "Waiting", "Most", "On rank"], rows.collect::<Vec<_>>());
    let rest = rows.split_off(rows.len().min(12));
    let mut text = "<h2>Time by call</h2>\n<p>A call is waiting while it finds nothing to do. The rest of its time \
                    counts as moving data.</p>\n"
        .to_owned();
    text += &table("plain", headings, rows);
    if !rest.is_empty() {
        let more = counted(rest.len() as u64, "shorter call");
        text += &format!("<details><summary>{more}</summary>{}</details>\n", table("plain", headings, rest));
    }
    text
}

fn name_bin(totals: &Totals, bin: u32) -> String {
    let (first, last) = totals.ranks_of(bin);
    if first == last { format!("rank {first}") } else { format!("ranks {first}-{last}") }
}

/// Where to write ranks along an axis of this length.
fn ticks(totals: &Totals, length: f64) -> impl Iterator<Item = (f64, u32)> {
    let (bins, width) = (totals.bins(), bin_width(totals.size));
    let room = length / (20.0 + 8.0 * totals.size.to_string().len() as f64);
    let step = bins.div_ceil(room as u32).next_power_of_two() as usize;
    (0..bins).step_by(step).map(move |bin| ((f64::from(bin) + 0.5) * length / f64::from(bins), bin * width))
}

fn ranks(totals: &Totals, subject: &Subject) -> String {
    let (width, height, longest) = (920.0, 200.0, totals.length());
    let mut text = "<h2>Imbalance</h2>\n<p>Ranks that work longer outside MPI make the others wait.".to_owned();
    if bin_width(totals.size) > 1 {
        text += &format!(" Each bar is the mean of {} ranks, and its tick is their slowest.", bin_width(totals.size));
    }
    text += "</p>\n<svg viewBox='-68 -10 1000 236' role=img aria-label='Time by rank'>";
    for quarter in 0..=4 {
        let (y, label) = (height * f64::from(4 - quarter) / 4.0, time(longest * f64::from(quarter) / 4.0));
        let label = if quarter == 0 { "0" } else { &label };
        text += &format!("<line x2={width} y1={y} y2={y} /><text x=-8 y={y} dy=4 text-anchor=end>{label}</text>");
    }
    text += "<g class=marks>";
    let (pitch, scale) = (width / f64::from(totals.bins()), |part| height * share(part, longest) / 100.0);
    let thickness = (pitch * 0.85).min(80.0);
    for bin in 0..totals.bins() {
        let (first, last) = totals.ranks_of(bin);
        let members = totals.ranks.range(first..=last).map(|(_, rank)| rank);
        let Some(slowest) = members.clone().map(|rank| rank.split.outside).reduce(f64::max) else { continue };
        let (mean, x, mut y) = (parts(Split::mean(members)), (f64::from(bin) + 0.5) * pitch - thickness / 2.0, height);
        let words = mean.map(|(_, words, part)| format!("{} {words}", time(part))).join(", ");
        text += &format!("\n<g><title>{}: {words}</title>", name_bin(totals, bin));
        for (class, _, part) in mean {
            y -= scale(part);
            text += &format!("<rect class={class} x={x:.1} y={y:.1} width={thickness:.1} height={:.1} />", scale(part));
        }
        if first < last {
            let y = height - scale(slowest) - 1.0;
            text += &format!("<rect fill=currentColor x={x:.1} y={y:.1} width={thickness:.1} height=2 />");
        }
        text += "</g>";
    }
    text += "</g><text x=-8 y=218 text-anchor=end>rank</text>";
    text.extend(ticks(totals, width).map(|(x, rank)| format!("<text x={x:.1} y=218 text-anchor=middle>{rank}</text>")));
    let rows = totals.slowest(5).into_iter().map(|(rank, split)| {
        let name = format!("{rank} on {}", (subject.host_of)(rank));
        ([name, time(split.outside), time(split.moving), time(split.waiting)], split)
    });
    text + "</svg>\n" + &table("names", ["Slowest ranks", "Outside MPI", "Moving data", "Waiting"], rows.collect())
}

fn heat_map(totals: &Totals, traffic: &Traffic, noun: &str) -> String {
    let (side, bins) = (448.0, totals.bins());
    let volumes = || traffic.pairs.values().map(|flow| flow.bytes);
    let (least, most) = (volumes().min().unwrap_or(0), volumes().max().unwrap_or(0));
    // The scale is logarithmic, and spans a factor of 16 at least, so that even traffic looks even.
    let least = least.min(most / 16);
    let level = |bytes: u64| (bytes as f64).ln_1p() - (least as f64).ln_1p();
    let colour = |bytes| RAMP[((share(level(bytes), level(most)) * 0.08) as usize).min(RAMP.len() - 1)];

    let mut text = "<svg viewBox='-72 -42 532 540' role=img aria-label='Bytes from rank to rank'>".to_owned();
    text += &format!("<rect class=well width={side} height={side} />");
    text += &format!("<g class=marks transform='scale({})'>", side / f64::from(bins));
    for (&(from, to), flow) in &traffic.pairs {
        let (sender, receiver, fill) = (name_bin(totals, from), name_bin(totals, to), colour(flow.bytes));
        let words = format!("{sender} to {receiver}: {} in {}", bytes(flow.bytes), counted(flow.messages, noun));
        text += &format!("\n<rect x={to} y={from} width=1 height=1 fill={fill}><title>{words}</title></rect>");
    }
    text += "</g><text x=224 y=-28 text-anchor=middle>to rank</text>";
    text += "<text transform='rotate(-90)' x=-224 y=-56 text-anchor=middle>from rank</text>";
    for (at, rank) in ticks(totals, side) {
        text += &format!("<text x={at:.1} y=-8 text-anchor=middle>{rank}</text>");
        text += &format!("<text x=-6 y={at:.1} dy=4 text-anchor=end>{rank}</text>");
    }
    text.extend(
        (0..).zip(RAMP).map(|(at, fill)| format!("<rect x={} y=460 width=56 height=10 fill={fill} />", at * 56)),
    );
    let width = bin_width(totals.size);
    let cell = if width > 1 { format!(", {width} by {width} ranks a cell") } else { String::new() };
    text += &format!("<text y=486>{}</text><text x=224 y=486 text-anchor=middle>log scale{cell}</text>", bytes(least));
    text + &format!("<text x=448 y=486 text-anchor=end>{}</text></svg>\n", bytes(most))
}

fn flow_row(name: String, flow: Flow, bar: u64) -> ([String; 3], Split) {
    ([name, number(flow.messages), bytes(flow.bytes)], Split { moving: bar as f64, ..Split::default() })
}

fn sizes(traffic: &Traffic) -> String {
    let rows = traffic.sizes.iter().map(|(&class, &flow)| {
        let range = match class {
            0 => "empty".to_owned(),
            _ => format!("{} to under {}", bytes(1 << (class - 1)), bytes(1 << class)),
        };
        flow_row(range, flow, flow.messages)
    });
    table("plain", ["Size", "Count", "Bytes"], rows.collect())
}

fn communicators(totals: &Totals) -> String {
    let rows = totals.communicators().into_iter().take(12);
    let rows =
        rows.map(|(name, flow)| flow_row(if name.is_empty() { "others" } else { name }.into(), flow, flow.bytes));
    format!("<br>{}", table("names", ["Busiest communicators", "Count", "Bytes"], rows.collect()))
}
