//! Who masks with whom: a ring on which each member is joined to its nearest on both sides.
//!
//! That is Harary's graph, which stays connected unless as many members go as each has neighbours.
//! It does so in any order of the roster, so the aggregator gains nothing by choosing one.

#[derive(Clone, Copy)]
pub(super) struct Graph {
    members: usize,
    pub(super) degree: usize,
}

impl Graph {
    /// It stays connected without any `lost` members.
    pub(super) fn new(members: usize, lost: usize) -> Self {
        Self { members, degree: (lost + 1).next_multiple_of(2).min(members - 1) }
    }

    /// Alternately ahead and behind.
    pub(super) fn neighbours(self, own: usize) -> impl Iterator<Item = usize> {
        let steps = (1..).flat_map(move |step| [step, self.members - step]);
        steps.map(move |step| (own + step) % self.members).take(self.degree)
    }

    /// Where `peer` comes among the neighbours of `own`, given that it is one.
    pub(super) fn index(self, own: usize, peer: usize) -> usize {
        let ahead = (peer + self.members - own) % self.members;
        (2 * ahead - 2).min(2 * (self.members - ahead) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_regular_and_outlasts_every_set_of_lost_members() {
        for (members, lost) in
            (2..=10).flat_map(|members| (0..members - 1).map(move |lost| (members, lost)))
        {
            let graph = Graph::new(members, lost);
            for (own, (index, peer)) in (0..members)
                .flat_map(|own| graph.neighbours(own).enumerate().map(move |edge| (own, edge)))
            {
                assert_eq!(graph.index(own, peer), index);
                assert_eq!(graph.neighbours(peer).nth(graph.index(peer, own)), Some(own));
            }
            for gone in (0u32..1 << members).filter(|gone| gone.count_ones() as usize == lost) {
                let mut reached = 1u32 << gone.trailing_ones();
                for own in (0..members).cycle().take(members * members) {
                    if reached >> own & 1 == 1 {
                        reached |= graph.neighbours(own).map(|peer| 1 << peer).sum::<u32>() & !gone;
                    }
                }
                assert_eq!(
                    reached | gone,
                    (1 << members) - 1,
                    "{members} members without {gone:b}"
                );
            }
        }
    }
}
