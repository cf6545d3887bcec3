package vk

import (
	"slices"
	"unsafe"
)

// Inspector asks a driver what its compiler made of a pipeline, through
// VK_KHR_pipeline_executable_properties.
type Inspector struct {
	getStatistics, getRepresentations proc
}

// Inspected returns a copy of p that, once open, keeps the statistics of its
// pipelines, and their listings if those are wanted, which is slow. Open fails
// if the driver lacks the extension.
func (p *Physical) Inspected(listings bool) *Physical {
	inspected := *p
	inspected.extensions = append(slices.Clone(p.extensions), khrPipelineExecutablePropertiesExtensionName)
	feature := physicalDevicePipelineExecutablePropertiesFeaturesKHR{
		SType:                  structureTypePhysicalDevicePipelineExecutablePropertiesFeaturesKHR,
		PipelineExecutableInfo: 1,
	}
	link(&inspected.features, &feature, &feature.PNext)
	inspected.pipelineFlags = pipelineCreateCaptureStatisticsBitKHR
	if listings {
		inspected.pipelineFlags |= pipelineCreateCaptureInternalRepresentationsBitKHR
	}
	return &inspected
}

// NewInspector returns the inspector of a device that was opened from an Inspected one.
func (p *Physical) NewInspector(d *Device) (*Inspector, error) {
	in := new(Inspector)
	return in, resolve(&p.instance.getDeviceProcAddr, d.handle, map[string]*proc{
		"vkGetPipelineExecutableStatisticsKHR":              &in.getStatistics,
		"vkGetPipelineExecutableInternalRepresentationsKHR": &in.getRepresentations,
	})
}

// ask runs a command that lists something about a pipeline's first executable.
func ask[T any](command *proc, d *Device, p *Pipeline, count *uint32, items []T) error {
	info := pipelineExecutableInfoKHR{SType: structureTypePipelineExecutableInfoKHR, Pipeline: p.handle}
	return command.try(d.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(unsafe.SliceData(items))))
}

// askAll is ask for the whole list, whose items start as copies of blank.
func askAll[T any](command *proc, d *Device, p *Pipeline, blank T) ([]T, error) {
	var count uint32
	if err := ask[T](command, d, p, &count, nil); err != nil {
		return nil, err
	}
	items := slices.Repeat([]T{blank}, int(count))
	return items, ask(command, d, p, &count, items)
}

// Statistics returns those that are integers, by the driver's names for them.
func (in *Inspector) Statistics(d *Device, p *Pipeline) (map[string]int64, error) {
	list, err := askAll(&in.getStatistics, d, p, pipelineExecutableStatisticKHR{SType: structureTypePipelineExecutableStatisticKHR})
	byName := map[string]int64{}
	for i := range list {
		if s := &list[i]; s.Format == pipelineExecutableStatisticFormatInt64KHR || s.Format == pipelineExecutableStatisticFormatUint64KHR {
			byName[goString(&s.Name[0])] = s.Value
		}
	}
	return byName, err
}

// Listings returns the forms of a pipeline's code that are text, such as its
// assembly, by the driver's names for them.
func (in *Inspector) Listings(d *Device, p *Pipeline) (map[string]string, error) {
	blank := pipelineExecutableInternalRepresentationKHR{SType: structureTypePipelineExecutableInternalRepresentationKHR}
	list, err := askAll(&in.getRepresentations, d, p, blank)
	if err != nil {
		return nil, err
	}
	for i := range list {
		list[i].PData = &make([]byte, list[i].DataSize+1)[0]
	}
	count := uint32(len(list))
	err = ask(&in.getRepresentations, d, p, &count, list)
	byName := map[string]string{}
	for i := range list {
		if r := &list[i]; r.IsText != 0 {
			byName[goString(&r.Name[0])] = goString(r.PData)
		}
	}
	return byName, err
}
