//! The edges that make a graph's parallel branches run one after the other, for `serialize`.

/// The edges, each from one node to another, that leave a graph a single order to run in.
///
/// `dependencies` has each node's own, by index. The branches that meet at a node run in the order
/// in which it lists them, or with `reverse` in the opposite one, and likewise those that never
/// meet. `cuGraphExecUpdate` pairs nodes by the same lists, so graphs that it takes for alike stay
/// alike. A cycle gives no edges: the driver refuses that graph itself.
pub fn chain(dependencies: &[Vec<usize>], reverse: bool) -> Chain {
    let count = dependencies.len();
    let mut is_end = vec![true; count];
    dependencies.iter().flatten().for_each(|&node| is_end[node] = false);
    let ends: Vec<usize> = (0..count).filter(|&node| is_end[node]).collect();
    let listed = |node: usize, nth: usize| {
        let list = dependencies.get(node).unwrap_or(&ends);
        list.get(if reverse { list.len().checked_sub(nth + 1)? } else { nth }).copied()
    };

    // Depth first from a node after all the ends, with no recursion: chains can be very long.
    let (mut order, mut places) = (Vec::new(), vec![None; count]);
    let (mut path, mut entered) = (vec![(count, 0)], vec![false; count]);
    while let Some((node, nth)) = path.pop() {
        match listed(node, nth) {
            Some(next) if !entered[next] => {
                entered[next] = true;
                path.extend([(node, nth + 1), (next, 0)]);
            }
            Some(next) if places[next].is_none() => return Chain::default(),
            Some(_) => path.push((node, nth + 1)),
            None if node < count => {
                places[node] = Some(order.len());
                order.push(node);
            }
            None => {}
        }
    }
    if order.len() < count {
        return Chain::default();
    }
    let is_new = |&place: &usize| !dependencies[order[place]].contains(&order[place - 1]);
    let places: Vec<usize> = (1..count).filter(is_new).collect();
    Chain { edges: places.iter().map(|&place| (order[place - 1], order[place])).collect(), places }
}

/// What [`chain`] adds to a graph.
#[derive(Debug, Default)]
pub struct Chain {
    /// Each new edge's source and target.
    pub edges: Vec<(usize, usize)>,
    /// Where in the order each one's target stands. Graphs that are alike have the same.
    pub places: Vec<usize>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_directions_run_branches_in_opposite_orders() {
        // 0 forks into 1 -> 2 and into 3, which join at 4.
        let graph = [vec![], vec![0], vec![1], vec![0], vec![2, 3]];
        assert_eq!(chain(&graph, false).edges, [(2, 3)]);
        assert_eq!(chain(&graph, true).edges, [(3, 1)]);
        let apart = [vec![], vec![], vec![]];
        assert_eq!(chain(&apart, true).edges, [(2, 1), (1, 0)]);
    }

    #[test]
    fn the_order_of_creation_does_not_matter_between_branches_that_join() {
        let one = chain(&[vec![], vec![0], vec![], vec![1, 2]], true);
        let other = chain(&[vec![], vec![], vec![1], vec![2, 0]], true);
        assert_eq!((one.edges, other.edges), (vec![(2, 0)], vec![(0, 1)]));
        assert_eq!(one.places, other.places);
    }

    #[test]
    fn a_line_and_a_cycle_are_left_alone() {
        let line: Vec<_> = (0..100_000usize).map(|n| Vec::from_iter(n.checked_sub(1))).collect();
        let cycle = vec![vec![1], vec![0], vec![], vec![]];
        let cycle_with_an_end = vec![vec![1], vec![0], vec![0], vec![]];
        for graph in [line, cycle, cycle_with_an_end, Vec::new()] {
            assert_eq!(chain(&graph, true).edges, []);
        }
    }
}
