//! A bar for each comparison.

use crate::harness::Row;
use crate::report::{Comparison, comparisons};

const LEFT: f64 = 310.0;
const BAR_SPACE: f64 = 400.0;
const TOP: usize = 56;
const ROW: usize = 22;

pub fn svg(device: &str, rows: &[Row]) -> String {
    let comparisons = comparisons(rows);
    let largest = comparisons.iter().map(|bar| bar.ratio).fold(1.0, f64::max);
    let x = |ratio: f64| LEFT + ratio / largest * BAR_SPACE;
    let (bottom, one) = (TOP + ROW * comparisons.len(), x(1.0));
    let device = device.replace('&', "&amp;").replace('<', "&lt;");
    let mut parts = vec![
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='{}' \
             font-family='sans-serif' font-size='13'>",
            bottom + 12
        ),
        "<rect width='100%' height='100%' fill='white'/>".to_owned(),
        format!(
            "<text x='12' y='22' font-weight='bold'>Baseline time over product time, \
             {device}</text>"
        ),
        "<text x='12' y='40' fill='#555'>The dashed line is equal speed.</text>".to_owned(),
    ];
    for (index, Comparison { label, ratio, .. }) in comparisons.iter().enumerate() {
        let (y, end) = (TOP + ROW * index, x(*ratio));
        parts.extend([
            format!(
                "<text x='{}' y='{}' text-anchor='end'>{label}</text>",
                LEFT - 8.0,
                y + 14
            ),
            format!(
                "<rect x='{LEFT}' y='{y}' width='{:.1}' height='18' fill='#6baed6'/>",
                end - LEFT
            ),
            format!(
                "<text x='{:.1}' y='{}'>{ratio:.2}</text>",
                end.max(one) + 6.0,
                y + 14
            ),
        ]);
    }
    parts.push(format!(
        "<path d='M{one:.1} {}V{bottom}' stroke='#555' stroke-dasharray='3'/></svg>\n",
        TOP - 6
    ));
    parts.join("\n")
}
